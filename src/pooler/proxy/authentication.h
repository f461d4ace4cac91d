#pragma once

#include "pooler/net/tls_session.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/login_limit.h"
#include "pooler/session/password_check.h"

namespace cistern {

class Errand;

// Runs `work` on a helper thread, and then `then` with its result on the client's worker, unless
// the client has been closed meanwhile. Refuses the client if the helpers are too far behind.
template <typename Work, typename Then>
void run_aside(LoginHelpers& helpers, Worker& worker, Client& client, Work work, Then then) {
  if (!helpers.has_room(worker.settings())) return client.refuse(too_many("logins to check"));
  helpers.run([&worker, weak = client.weak_from_this(), work = std::move(work),
               then = std::move(then)]() mutable {
    if (weak.expired()) return;
    worker.post([weak = std::move(weak), result = work(), then = std::move(then)]() mutable {
      const auto waiter = weak.lock();
      if (!waiter || waiter->is_closed()) return;
      then(std::move(result));
      waiter->advance();
    });
  });
}

// Establishes that a client is the user that it names, by whichever method applies to it. On
// failure it closes the client.
class Authentication {
 public:
  // `database` is null for the console and for an unknown database. The arguments must outlive
  // this. A long `startup.user` is cut to the name that it stands for: see docs/authentication.md.
  Authentication(Worker& worker, Client& client, const Address& peer, Startup& startup,
                 const DatabaseConfig* database, std::shared_ptr<const Runtime> runtime);

  void start();
  void abandon();

  enum class Status : std::uint8_t { Working, AwaitsPassword, Passed };
  Status status() const { return status_; }
  void on_password(std::string_view body);

  // What the login has shown that helps to log in to the server as this user.
  const LearntCredentials& learnt() const { return learnt_; }

 private:
  const std::string& auth_user() const;
  bool has_long_name() const;
  void look_up_secret();
  void on_lookup(std::string_view replies);
  void take_secret(std::string_view stored);
  void challenge();
  void challenge_by_scram();
  template <typename Then>
  void with_keys(std::string password, const ScramParameters& parameters, Then then);
  void finish_scram(std::string signature);
  void check_identity();
  void check_cleartext(std::string password);
  void ask(PasswordCheck check);
  void conclude(bool passed, std::string_view what_failed);
  void misconfigured(std::string_view problem);
  const TlsSession* tls() const { return static_cast<const TlsSession*>(client_.cipher()); }

  Worker& worker_;
  Client& client_;
  const Address& peer_;
  Startup& startup_;
  const DatabaseConfig* database_;
  std::shared_ptr<const Runtime> runtime_;
  Errand* lookup_ = nullptr;  // while auth_query waits or runs
  AuthMethod method_;
  Secret secret_;
  bool known_ = false;
  std::optional<PasswordCheck> check_;
  LearntCredentials learnt_;
  Status status_ = Status::Working;
};

}  // namespace cistern
