#include "pooler/frontend/preamble.h"

#include <fmt/core.h>

#include "pooler/wire/proxy_header.h"

namespace cistern {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;

}  // namespace

bool is_load_balancer(const Settings& settings, const Address& peer) {
  return std::ranges::any_of(settings.proxy_protocol_networks,
                             [&](const Network& each) { return each.contains(peer.bytes()); });
}

std::optional<std::string> Preamble::advance() {
  for (bool more = true; more && !login_.rejection;) {
    if (says_goodbye()) {
      login_.hang_up("client close request");
      break;
    }
    switch (stage_) {
      case Stage::ProxyHeader: more = read_proxy_header(); break;
      case Stage::Packet: more = read_packet(); break;
      case Stage::Handshake: continue_handshake(); return std::nullopt;
      case Stage::Working: return std::nullopt;
      case Stage::Done: return std::move(first_packet_);
    }
  }
  return std::nullopt;
}

// A driver that is closed while it connects sends Terminate, and may crash on any reply. No header,
// packet or TLS record starts with that byte.
bool Preamble::says_goodbye() const {
  return stage_ <= Stage::Handshake && !handshake_ &&
         transport_.in.view().starts_with(frontend::kTerminate);
}

bool Preamble::read_proxy_header() {
  Buffer& in = transport_.in;
  // No header is this short, and it is enough to tell a cancel request by.
  if (in.size() < 8) return false;
  if (may_be_proxy_header(in.view())) {
    const auto parsed = parse_proxy_header(in.view());
    if (!parsed) login_.refuse(fmt::format("invalid PROXY header: {}", parsed.error()));
    if (!parsed || !*parsed) return false;
    if (const auto& source = (*parsed)->source) {
      transport_.peer =
          Address::from({source->address.data(), source->ipv6 ? 16U : 4U}, source->port);
    }
    in.consume((*parsed)->size);
  } else if (in.view()[0] != '\0' || load_u32(in.data() + 4) != kCancelRequestCode) {
    // Peers forward cancel requests with no header, and often share the balancer's network. Only
    // its key decides such a request, never its address.
    login_.refuse("expected a PROXY header: this address is in proxy_protocol_networks");
    return false;
  }
  stage_ = Stage::Packet;
  return true;
}

bool Preamble::read_packet() {
  Buffer& in = transport_.in;
  if (in.empty()) return false;
  if (in.view()[0] == kTlsHandshakeRecord && transport_.cipher() == nullptr && !asked_for_tls_ &&
      login_.config->client_tls && !transport_.peer.is_unix()) {
    begin_tls(true);
    return true;
  }
  if (in.size() < 4) return false;
  const std::size_t size = load_u32(in.data());
  if (size < 8 || size > kMaxStartupPacket) {
    login_.refuse(may_be_proxy_header(in.view())
                      ? "unexpected PROXY header: this address is not in proxy_protocol_networks"
                      : fmt::format("invalid length of startup packet: {} bytes, not 8 to {}", size,
                                    kMaxStartupPacket));
    return false;
  }
  if (in.size() < size) return false;
  std::string packet(in.view().substr(4, size - 4));
  in.consume(size);
  on_packet(std::move(packet), !in.empty());
  return true;
}

void Preamble::on_packet(std::string packet, bool more_follows) {
  const std::uint32_t code = Reader(packet).u32();
  if (code != kSslRequestCode && code != kGssRequestCode) {
    first_packet_ = std::move(packet);
    stage_ = Stage::Done;
    return;
  }
  if (std::exchange(code == kSslRequestCode ? asked_for_tls_ : asked_for_gss_, true) ||
      transport_.cipher() != nullptr) {
    return login_.refuse("repeated request for encryption");
  }
  if (says_goodbye()) return;
  const bool accept =
      code == kSslRequestCode && login_.config->client_tls && !transport_.peer.is_unix();
  // Such bytes were not encrypted, but would be taken as if they had been.
  if (accept && more_follows) return login_.refuse("received unencrypted data after SSL request");
  transport_.out().append(accept ? "S" : "N");
  if (accept) begin_tls(false);
}

void Preamble::begin_tls(bool direct) {
  direct_tls_ = direct;
  stage_ = Stage::Handshake;
}

void Preamble::continue_handshake() {
  if (transport_.in.empty()) return;
  // Strings, because a Buffer's memory would pile up in the cache of the thread that frees it.
  struct Step {
    std::unique_ptr<Tls> session;
    std::string out;
    std::expected<Tls::Handshake, std::string> result;
  };
  stage_ = Stage::Working;
  auto work = [&environment = login_.worker.environment(), session = std::move(handshake_),
               in = std::string(transport_.in.view()),
               context = login_.config->client_tls]() mutable {
    Step step{session ? std::move(session) : environment.accept_tls(*context)};
    Buffer out;
    step.result = step.session->handshake(in, out);
    step.out = out.view();
    return step;
  };
  transport_.in.clear();
  login_.run_aside(Environment::Helper::Crypto, std::move(work), [this](Step step) {
    transport_.out().append(step.out);
    if (!step.result) return login_.hang_up("TLS handshake error: " + step.result.error(), true);
    if (*step.result == Tls::Handshake::InProgress) {
      handshake_ = std::move(step.session);
      stage_ = Stage::Handshake;
      return;
    }
    if (direct_tls_ && !step.session->alpn_negotiated()) {
      return login_.hang_up("direct TLS connection without ALPN protocol negotiation", true);
    }
    stage_ = Stage::Packet;
    Transport& transport = transport_;
    transport.set_cipher(std::move(step.session));
    const Buffer sealed = std::move(transport.in);
    transport.receive(sealed.view());  // which may end the login, and this object with it
  });
}

}  // namespace cistern
