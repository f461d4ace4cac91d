#pragma once

#include "pooler/proxy/authentication.h"

namespace cistern {

// Takes a new connection from its first byte to its first ReadyForQuery: a load balancer's header,
// TLS, the startup packet, authentication, the limits, and the server's parameters. On failure it
// closes the client.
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
  bool untouched() const {
    return stage_ <= Stage::Startup && !asked_for_tls_ && !asked_for_gss_ && !direct_tls_;
  }
  std::string_view database() const { return startup_.database; }
  std::string_view user() const { return startup_.user; }

 private:
  friend struct Handover;

  enum class Stage : std::uint8_t {
    ProxyHeader,
    Startup,
    Handshake,
    Authentication,
    AwaitsServer,
    Working,
    Done
  };

  bool read_proxy_header();
  bool read_packet();
  void on_packet(std::string_view packet, bool more_follows);
  void begin_tls(bool direct);
  void continue_handshake();
  void on_startup(std::string_view packet);
  bool read_password();
  void admit();
  void admit_to_console();
  bool take_seats(bool exempt);
  void ask_for_replication_server();
  void greet(const std::shared_ptr<const Defaults>& defaults, Server* server);
  void finish(std::shared_ptr<const Parameters> reported);

  Client& client_;
  Worker& worker_;
  const std::shared_ptr<const Runtime> runtime_;  // one login sees one configuration
  Stage stage_ = Stage::Startup;
  std::unique_ptr<TlsSession> handshake_;
  bool direct_tls_ = false;
  bool asked_for_tls_ = false;
  bool asked_for_gss_ = false;
  Startup startup_;
  std::optional<DatabaseConfig> database_;
  std::optional<Authentication> authentication_;
};

}  // namespace cistern
