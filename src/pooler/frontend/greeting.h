#pragma once

#include "pooler/backend/internal_query.h"
#include "pooler/frontend/login_context.h"
#include "pooler/session/cancel_key.h"

namespace cistern {

// What a client is told of its server at login, and starts its session with.
struct Welcome {
  Parameters settings;
  std::shared_ptr<const Parameters> reported;
  // False if no server was free to show that PostgreSQL would still let it log in.
  bool access_checked = true;
  bool by_password = false;  // see denial_of_client
  Lease server;              // a replication client's own
};

// The release of PgBouncer that this answers as. Monitoring tools and drivers read it.
#define CISTERN_PGBOUNCER_VERSION "1.26.2"

// Writes all that follows a login's authentication. `rules` is null at the console.
void write_welcome(const Parameters& reported, const SessionRules* rules, const CancelKey& key,
                   std::string_view notice, Buffer& to_client);

// The part of a login that may need a server: whether PostgreSQL would let the client in, and what
// it would report.
class Greeting final : Borrower, Alarm {
 public:
  // For a client that asks for these settings.
  Greeting(LoginContext& login, RoutePtr route, Parameters wanted, bool by_password);
  // For a replication client, whose server is opened for it alone, with its own parameters.
  Greeting(LoginContext& login, RoutePtr route);

  // Gives the result once there is one. Do not call it after that.
  std::optional<Welcome> advance();
  // Since when it has waited for a server, if it does.
  std::optional<Time> waiting_since() const {
    return stage_ == Stage::AwaitsServer ? std::optional(began_at_) : std::nullopt;
  }

 private:
  // While it `Lingers`, it waits for a server that it can do without.
  enum class Stage : std::uint8_t { Ready, AwaitsServer, Lingers, Working, Done };

  void look_at_access();
  void find_settings();
  void wait_for_server(bool urgent);
  bool may_get_server_soon() const;
  void linger();
  void try_on_server(std::shared_ptr<const Defaults> defaults);
  void finish(std::shared_ptr<const Parameters> reported);

  void on_server(Lease lease) override;
  void on_no_server(const Refusal& refusal) override;
  void on_alarm() override;

  LoginContext& login_;
  Worker& worker_;
  const RoutePtr route_;
  const Time began_at_ = worker_.now();
  Parameters wanted_;
  std::optional<ServerRequest> request_;
  Lease lease_;
  Welcome welcome_;
  Stage stage_ = Stage::Ready;
  bool has_lingered_ = false;
};

}  // namespace cistern
