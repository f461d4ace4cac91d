#pragma once

#include "pooler/auth/hba.h"
#include "pooler/backend/internal_query.h"
#include "pooler/frontend/login_context.h"
#include "pooler/session/password_check.h"

namespace cistern {

// Establishes that a client is the user that it names, by whichever method applies to it.
class Authentication {
 public:
  // `database` is null for the console and for an unknown database. A long user name in the startup
  // packet is cut to the name that it stands for: see docs/guides/authentication.md.
  Authentication(LoginContext& login, const DatabaseConfig* database)
      : login_(login), startup_(login.startup), config_(*login.config), database_(database) {
    start();
  }

  // Returns whether the client has passed.
  bool advance();
  bool passed() const { return status_ == Status::Passed; }
  bool awaits_password() const { return status_ == Status::AwaitsPassword; }
  // Whether it is by the role's own password, which VALID UNTIL limits.
  bool by_password() const {
    return check_ && method_.type != AuthType::Pam && method_.type != AuthType::Ldap;
  }

  // What the login has shown that helps to log in to the server as this user.
  const LearntCredentials& learnt() const { return learnt_; }

 private:
  enum class Status : std::uint8_t { Working, AwaitsPassword, Passed };

  void start();
  bool read_password();
  void on_password(std::string_view body);
  const std::string& auth_user() const;
  bool has_long_name() const;
  void look_up_secret();
  void on_lookup(const QueryResult& answer);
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
  std::string cause_of_failure() const;
  std::string cause_of_unknown_user() const;
  void misconfigured(std::string_view problem);
  std::string draw(std::size_t random_bytes);
  const Tls* tls() const { return login_.transport.tls(); }
  Buffer& out() { return login_.transport.out(); }

  LoginContext& login_;
  Startup& startup_;
  const ActiveConfig& config_;
  const DatabaseConfig* database_;

  std::shared_ptr<void> lookup_;  // auth_query's wait for a server
  AuthMethod method_;
  Secret secret_;
  bool known_ = false;
  std::optional<PasswordCheck> check_;
  LearntCredentials learnt_;
  Status status_ = Status::Working;
};

}  // namespace cistern
