#include "pooler/proxy/preamble.h"

#include <fmt/core.h>

#include "pooler/proxy/authentication.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/proxy_header.h"

namespace cistern {
namespace {

constexpr char kTlsHandshakeRecord = 0x16;

bool is_load_balancer(const Settings& settings, const Address& peer) {
  return std::ranges::any_of(settings.proxy_protocol_networks,
                             [&](const Network& each) { return each.contains(peer.bytes()); });
}

}  // namespace

Preamble::Preamble(Client& client, const std::shared_ptr<const Runtime>& runtime)
    : client_(client), worker_(client.worker_), runtime_(runtime) {
  if (is_load_balancer(runtime_->settings(), client.peer_)) stage_ = Stage::ProxyHeader;
}

std::optional<std::string> Preamble::advance() {
  for (bool more = true; more && !client_.is_closed();) {
    if (says_goodbye()) {
      client_.close("client close request");
      break;
    }
    switch (stage_) {
      case Stage::ProxyHeader: more = read_proxy_header(); break;
      case Stage::Packet: more = read_packet(); break;
      case Stage::Handshake: continue_handshake(); return std::nullopt;
      case Stage::Working: return std::nullopt;
      case Stage::Done: return std::move(startup_packet_);
    }
  }
  return std::nullopt;
}

// A driver that is closed while it connects sends Terminate, and may crash on any reply. No header,
// packet or TLS record starts with that byte.
bool Preamble::says_goodbye() const {
  return stage_ <= Stage::Handshake && !handshake_ &&
         client_.in_.view().starts_with(frontend::kTerminate);
}

bool Preamble::read_proxy_header() {
  Buffer& in = client_.in_;
  // No header is this short, and it is enough to tell a cancel request by.
  if (in.size() < 8) return false;
  if (may_be_proxy_header(in.view())) {
    const auto parsed = parse_proxy_header(in.view());
    if (!parsed) client_.refuse(fmt::format("invalid PROXY header: {}", parsed.error()));
    if (!parsed || !*parsed) return false;
    if (const auto& source = (*parsed)->source) {
      client_.peer_ =
          Address::from({source->address.data(), source->ipv6 ? 16U : 4U}, source->port);
    }
    in.consume((*parsed)->size);
  } else if (in.view()[0] != '\0' || load_u32(in.data() + 4) != kCancelRequestCode) {
    // Peers forward cancel requests with no header, and often share the balancer's network. Only
    // its key decides such a request, never its address.
    client_.refuse("expected a PROXY header: this address is in proxy_protocol_networks");
    return false;
  }
  stage_ = Stage::Packet;
  return true;
}

bool Preamble::read_packet() {
  Buffer& in = client_.in_;
  if (in.empty()) return false;
  if (in.view()[0] == kTlsHandshakeRecord && client_.cipher() == nullptr && !asked_for_tls_ &&
      runtime_->client_tls && !client_.peer_.is_unix()) {
    begin_tls(true);
    return true;
  }
  if (in.size() < 4) return false;
  const std::size_t size = load_u32(in.data());
  if (size < 8 || size > kMaxStartupPacket) {
    client_.refuse(may_be_proxy_header(in.view())
                       ? "unexpected PROXY header: this address is not in proxy_protocol_networks"
                       : fmt::format("invalid length of startup packet: {} bytes, not 8 to {}",
                                     size, kMaxStartupPacket));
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
  if (code == kCancelRequestCode) {
    stage_ = Stage::Working;
    const auto close = [client = client_.shared_from_this()](void*) {
      client->worker_.post([client] { client->close({}); });
    };
    return worker_.proxy().cancel_router().route(std::string_view(packet).substr(4), runtime_,
                                                 {nullptr, close});
  }
  if (code != kSslRequestCode && code != kGssRequestCode) {
    startup_packet_ = std::move(packet);
    stage_ = Stage::Done;
    return;
  }
  if (std::exchange(code == kSslRequestCode ? asked_for_tls_ : asked_for_gss_, true) ||
      client_.cipher() != nullptr) {
    return client_.refuse("repeated request for encryption");
  }
  if (says_goodbye()) return;
  const bool accept = code == kSslRequestCode && runtime_->client_tls && !client_.peer_.is_unix();
  // Such bytes were not encrypted, but would be taken as if they had been.
  if (accept && more_follows) return client_.refuse("received unencrypted data after SSL request");
  client_.out().append(accept ? "S" : "N");
  if (accept) begin_tls(false);
}

void Preamble::begin_tls(bool direct) {
  direct_tls_ = direct;
  stage_ = Stage::Handshake;
}

void Preamble::continue_handshake() {
  if (client_.in_.empty()) return;
  // Strings, because a Buffer's memory would pile up in the cache of the thread that frees it.
  struct Step {
    std::unique_ptr<TlsSession> session;
    std::string out;
    std::expected<TlsSession::Handshake, std::string> result;
  };
  stage_ = Stage::Working;
  auto work = [session = std::move(handshake_), in = std::string(client_.in_.view()),
               context = runtime_->client_tls]() mutable {
    Step step{session ? std::move(session) : TlsSession::accept(*context)};
    Buffer out;
    step.result = step.session->handshake(in, out);
    step.out = out.view();
    return step;
  };
  client_.in_.clear();
  run_aside(worker_.proxy().computing(), worker_, client_, std::move(work), [this](Step step) {
    client_.out().append(step.out);
    const auto fail = [this](std::string_view reason) {
      client_.count_error();
      client_.close(reason);
    };
    if (!step.result) return fail("TLS handshake error: " + step.result.error());
    if (*step.result == TlsSession::Handshake::InProgress) {
      handshake_ = std::move(step.session);
      stage_ = Stage::Handshake;
      return;
    }
    if (direct_tls_ && !step.session->alpn_negotiated()) {
      return fail("direct TLS connection without ALPN protocol negotiation");
    }
    stage_ = Stage::Packet;
    client_.session_.tls = true;
    client_.set_cipher(std::move(step.session));
    const Buffer sealed = std::move(client_.in_);
    client_.receive(sealed.view());
  });
}

}  // namespace cistern
