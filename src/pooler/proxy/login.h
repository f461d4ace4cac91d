#pragma once

#include "pooler/proxy/authentication.h"
#include "pooler/proxy/preamble.h"

namespace cistern {

// Takes a new connection from its first byte to its first ReadyForQuery: the preamble, the startup
// packet, authentication, the limits, and the server's parameters. On failure it closes the client.
class Login {
 public:
  explicit Login(Client& client);

  // Returns whether the client is now logged in.
  bool advance();
  void on_server(Server& server);
  // Notes that the login has been refused, by how far it got.
  void count_failure();

  // The client is being closed.
  void abandon() {
    if (authentication_) authentication_->abandon();
  }

  bool awaits_server() const { return stage_ == Stage::AwaitsServer; }
  // Whether it is waiting for something other than the client's bytes.
  bool busy() const;
  // Whether it has acted on nothing but a load balancer's header.
  bool untouched() const { return preamble_.untouched(); }
  std::string_view database() const { return startup_.database; }
  std::string_view user() const { return startup_.user; }

 private:
  friend struct Handover;

  enum class Stage : std::uint8_t { Preamble, Authentication, AwaitsServer, Working, Done };

  void on_startup(std::string_view packet);
  bool read_password();
  void admit();
  void admit_to_console();
  bool take_seats(bool exempt);
  void ask_for_replication_server();
  void find_defaults();
  void greet(const std::shared_ptr<const Defaults>& defaults, Server* server);
  void finish(std::shared_ptr<const Parameters> reported);

  Client& client_;
  Worker& worker_;
  const std::shared_ptr<const Runtime> runtime_;  // one login sees one configuration
  Stage stage_ = Stage::Preamble;
  Preamble preamble_{client_, runtime_};
  Startup startup_;
  const DatabaseConfig* database_ = nullptr;  // its entry in `runtime_`, which may be that of `*`
  std::optional<Authentication> authentication_;
};

}  // namespace cistern
