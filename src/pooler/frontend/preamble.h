#pragma once

#include "pooler/frontend/login_context.h"

namespace cistern {

// What a connection may send ahead of its first packet: a load balancer's header, requests for
// encryption, and a TLS handshake.
class Preamble {
 public:
  Preamble(LoginContext& login, bool awaits_proxy_header)
      : login_(login),
        transport_(login.transport),
        stage_(awaits_proxy_header ? Stage::ProxyHeader : Stage::Packet) {}

  // Gives the startup packet or cancel request, less its length, once that has come. Do not call it
  // after that.
  std::optional<std::string> advance();

  // Whether it is waiting for something other than the client's bytes.
  bool busy() const { return stage_ == Stage::Working; }
  // Whether it has acted on nothing but a load balancer's header.
  bool untouched() const {
    return stage_ <= Stage::Packet && !asked_for_tls_ && !asked_for_gss_ && !direct_tls_;
  }
  bool awaits_proxy_header() const { return stage_ == Stage::ProxyHeader; }

 private:
  enum class Stage : std::uint8_t { ProxyHeader, Packet, Handshake, Working, Done };

  bool says_goodbye() const;
  bool read_proxy_header();
  bool read_packet();
  void on_packet(std::string packet, bool more_follows);
  void begin_tls(bool direct);
  void continue_handshake();

  LoginContext& login_;
  Transport& transport_;
  std::unique_ptr<Tls> handshake_;
  std::string first_packet_;
  Stage stage_;
  bool direct_tls_ = false;
  bool asked_for_tls_ = false;
  bool asked_for_gss_ = false;
};

// Whether a connection from `peer` must begin with a PROXY header.
bool is_load_balancer(const Settings& settings, const Address& peer);

}  // namespace cistern
