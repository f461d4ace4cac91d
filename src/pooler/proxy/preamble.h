#pragma once

#include <optional>
#include <string>

#include "pooler/net/tls_session.h"
#include "pooler/proxy/client.h"

namespace cistern {

// What a connection may send ahead of its startup packet: a load balancer's header, requests for
// encryption, and a TLS handshake. A cancel request, which comes in that packet's place, ends here.
// On failure it closes the client.
class Preamble {
 public:
  // `runtime` must last as long as this does.
  Preamble(Client& client, const std::shared_ptr<const Runtime>& runtime);

  // Gives the startup packet, less its length, once that has come. Do not call it after that.
  std::optional<std::string> advance();

  // Whether it is waiting for something other than the client's bytes.
  bool busy() const { return stage_ == Stage::Working; }
  // Whether it has acted on nothing but a load balancer's header.
  bool untouched() const {
    return stage_ <= Stage::Packet && !asked_for_tls_ && !asked_for_gss_ && !direct_tls_;
  }

 private:
  friend struct Handover;

  enum class Stage : std::uint8_t { ProxyHeader, Packet, Handshake, Working, Done };

  bool says_goodbye() const;
  bool read_proxy_header();
  bool read_packet();
  void on_packet(std::string packet, bool more_follows);
  void begin_tls(bool direct);
  void continue_handshake();

  Client& client_;
  Worker& worker_;
  const std::shared_ptr<const Runtime>& runtime_;
  std::unique_ptr<TlsSession> handshake_;
  std::string startup_packet_;
  Stage stage_ = Stage::Packet;
  bool direct_tls_ = false;
  bool asked_for_tls_ = false;
  bool asked_for_gss_ = false;
};

}  // namespace cistern
