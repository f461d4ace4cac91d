#include "pooler/runtime/dial.h"

#include "pooler/environment/environment.h"
#include "pooler/log/log.h"
#include "pooler/net/socket_options.h"
#include "pooler/runtime/cures.h"
#include "pooler/runtime/descriptor_reserve.h"
#include "pooler/runtime/server_login.h"
#include "pooler/session/startup.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

SocketResult<BlockingSocket> connect_to(const Endpoint& endpoint, const Settings& settings,
                                        Time deadline) {
  return endpoint.address.is_unix()
             ? BlockingSocket::connect(endpoint.host, endpoint.address.port(), settings, deadline)
             : BlockingSocket::connect(endpoint.address, settings, deadline);
}

// Discards what arrives until `deadline`, and returns whether the connection has ended.
bool ends_by(BlockingSocket& socket, Time deadline) {
  socket.set_deadline(deadline);
  while (Clock::now() < deadline) {
    Buffer discarded;
    if (const auto received = socket.receive(discarded); !received) {
      return received.error().kind != SocketError::Kind::Timeout;
    }
  }
  return false;
}

class Dialer {
 public:
  Dialer(const DialPlan& plan, const DialTools& tools)
      : plan_(plan), settings_(plan.config->settings), tools_(tools) {}

  DialResult try_host() {
    const std::string& host = plan_.host;
    const std::uint16_t port = plan_.port;
    if (plan_.address) return try_endpoint({host, *plan_.address});
    if (plan_.database.hosts.empty() || is_socket_directory(host)) {
      return try_endpoint({host, Address::unix_socket(port)});
    }
    name(host + ":" + std::to_string(port));
    const auto addresses = tools_.resolver.resolve(host, port, deadline());
    if (!addresses) {
      if (!plan_.quiet) log_warning("{} DNS lookup failed: {}", label_, addresses.error());
      return fail(dial_error(Fault::Unreachable, "server DNS lookup failed", addresses.error()));
    }
    DialResult result = std::unexpected(DialError{});
    for (const Address& address : *addresses) {
      result = try_endpoint({host, address});
      if (result || result.error().fault == Fault::Rejected) break;
    }
    return result;
  }

 private:
  Time deadline() const { return expiry(Clock::now(), plan_.timeout); }
  bool logs_connections() const { return settings_.log_connections && !plan_.quiet; }

  void name(std::string_view where) {
    label_ = server_label(plan_.id, plan_.database.name, plan_.user, where);
    started_ = Clock::now();
  }

  std::unexpected<DialError> fail(DialError error) const {
    if (plan_.abandoned.stop_requested())
      error = dial_error(Fault::Unreachable, "its host was found unfit during the login");
    if (const std::string cure = cure_for(error, plan_); !cure.empty() && !plan_.quiet)
      log_info("{} cause: {}", label_, cure);
    if (error.fault == Fault::Rejected && !plan_.replication.empty())
      error.refusal.message = "login failed";
    if (plan_.quiet) return std::unexpected(std::move(error));
    log_info("{} closing because: {} (age={}s)", label_, error.refusal.message,
             elapsed(started_, Clock::now()) / std::chrono::seconds(1));
    return std::unexpected(std::move(error));
  }

  DialResult try_endpoint(const Endpoint& endpoint) {
    name(endpoint.address.text());
    const TlsContext* tls = endpoint.address.is_unix() ? nullptr : plan_.config->server_tls.get();
    // As in libpq, `allow` tries in the clear first.
    const bool clear_first = tls != nullptr && tls->mode() == SslMode::Allow;
    auto opened = open(endpoint, clear_first ? nullptr : tls);
    if (!opened && clear_first && opened.error().refusal.code == "28000")
      opened = open(endpoint, tls);
    if (!opened) return fail(std::move(opened.error()));
    return opened;
  }

  // A password that was kept from an earlier login may have been rotated since.
  DialResult open(const Endpoint& endpoint, const TlsContext* tls) {
    LoginAttempt attempt{plan_, tools_, endpoint, label_};
    auto opened = open_once(endpoint, tls, attempt);
    if (!opened && attempt.falls_back) {
      if (!plan_.quiet) log_info("{} trying the auth_file's secret instead", label_);
      if (auto second = open_once(endpoint, tls, attempt)) return second;
    }
    if (opened || !attempt.had_stale_password) return opened;
    log_info("{} running password_command again", label_);
    return open_once(endpoint, tls, attempt);
  }

  DialResult open_once(const Endpoint& endpoint, const TlsContext* tls, LoginAttempt& attempt) {
    auto socket =
        plan_.host_check || DescriptorReserve(settings_).allows_new_server()
            ? connect_to(endpoint, settings_, deadline())
            : std::unexpected(SocketError{SocketError::Kind::Failed, std::string(kNoDescriptors)});
    if (!socket) {
      if (!plan_.quiet) log_warning("{} could not connect: {}", label_, socket.error().message);
      return std::unexpected(
          dial_error(Fault::Unreachable, "connect failed", socket.error().message));
    }
    // The descriptor stays open for as long as this lasts, in `socket` or in the result.
    const std::stop_callback cut_off(plan_.abandoned,
                                     [fd = socket->fd()] { shutdown(fd, SHUT_RDWR); });
    if (logs_connections()) {
      const bool local = endpoint.address.is_unix();
      log_info("{} new connection to server{}", label_,
               local ? "" : " (from " + local_address(socket->fd()).text() + ")");
    }
    if (tls != nullptr) {
      const auto answer = socket->request_tls(*tls, endpoint.host);
      if (!answer && answer.error().kind == SocketError::Kind::Tls && !plan_.quiet) {
        log_warning("{} TLS handshake error: {}", label_, answer.error().message);
      }
      if (!answer) return std::unexpected(socket_failure(answer.error()));
      if (*answer == BlockingSocket::TlsAnswer::Refused && tls->required()) {
        return std::unexpected(dial_error(Fault::Other, "server refused SSL"));
      }
      if (socket->tls() != nullptr && logs_connections()) {
        log_info("{} SSL established: {}", label_, socket->tls()->description());
      }
    }
    auto opened = log_in(*socket, attempt);
    if (!opened) return opened;
    ServerIdentity& identity = opened->identity;
    identity.id = plan_.id;
    identity.endpoint = endpoint;
    identity.local = local_address(opened->fd.get());
    if (opened->tls) identity.tls = opened->tls->description();
    identity.connected_at = Clock::now();
    return opened;
  }

  const DialPlan& plan_;
  const Settings& settings_;
  const DialTools& tools_;
  std::string label_;
  Time started_;
};

// Whether its host shows the server's backend at work. One that waits for its client has lost it:
// we have said goodbye, and read all that comes.
bool is_seen_working(const Departure& departure, const DialTools& tools) {
  if (!departure.inquiry) return false;
  auto opened = dial(*departure.inquiry, tools);
  if (!opened) return false;
  BlockingSocket socket(std::move(opened->fd), as_tls_session(std::move(opened->tls)),
                        expiry(Clock::now(), departure.inquiry->timeout));
  Buffer request;
  Writer(request, frontend::kQuery)
      .text(
          fmt::format("set search_path = pg_catalog; select from pg_stat_activity where pid = {}"
                      " and pid <> pg_backend_pid() and wait_event_type is distinct from 'Client'",
                      Reader(departure.identity.cancel_key).u32()));
  write_empty(request, frontend::kTerminate);
  if (!socket.send(request.view())) return false;
  bool has_row = false;
  Buffer replies;
  while (const auto message = receive_message(socket, replies)) {
    has_row |= message->type == backend::kDataRow;
    replies.consume(message->size);
  }
  return has_row;
}

}  // namespace

bool is_socket_directory(std::string_view host) {
  return host.starts_with('/') || host.starts_with('@');
}

DialResult dial(const DialPlan& plan, const DialTools& tools) {
  return Dialer(plan, tools).try_host();
}

SocketResult<> send_cancel(const Endpoint& endpoint, std::string_view key,
                           const ActiveConfig& config, bool with_tls) {
  const Settings& settings = config.settings;
  auto socket = connect_to(endpoint, settings, expiry(Clock::now(), settings.cancel_wait_timeout));
  if (!socket) return std::unexpected(socket.error());
  if (with_tls && config.server_tls && !endpoint.address.is_unix()) {
    const auto answer = socket->request_tls(*config.server_tls, endpoint.host);
    if (!answer) return std::unexpected(answer.error());
    if (*answer == BlockingSocket::TlsAnswer::Refused && config.server_tls->required()) {
      return std::unexpected(SocketError{SocketError::Kind::Tls, "server refused SSL"});
    }
  }
  Buffer request;
  Writer(request, '\0').u32(kCancelRequestCode).bytes(key);
  if (auto sent = socket->send(request.view()); !sent) return sent;
  return socket->wait_for_close();
}

void hang_up(Departure departure, const ActiveConfig& config, const DialTools& tools) {
  using namespace std::literals;
  // How long a server that runs nothing, or whose host takes no cancel request, has to close its
  // end.
  constexpr Duration kGoodbyeLimit = 2s;
  // A host takes a cancel request even for a backend that is gone, so this often it is asked.
  constexpr Duration kInquiryPeriod = 5s;
  const ServerIdentity& server = departure.identity;
  const auto cancel = [&] {
    return departure.cancels &&
           send_cancel(server.endpoint, server.cancel_key, config, !server.tls.empty());
  };
  cancel();
  const Time began_at = Clock::now();
  const auto seconds = [&] { return elapsed(began_at, Clock::now()) / 1s; };
  Time give_up_at = began_at + kGoodbyeLimit;
  Time inquire_at = began_at + kInquiryPeriod;
  bool logged = false;
  BlockingSocket socket(std::move(departure.socket.fd),
                        as_tls_session(std::move(departure.socket.cipher)), give_up_at);
  Buffer goodbye;
  write_empty(goodbye, frontend::kTerminate);
  if (departure.says_goodbye) std::ignore = socket.send(goodbye.view());
  shutdown(socket.fd(), SHUT_WR);
  // A cancel ends one statement at most. More may follow it, or it may have been caught.
  for (Duration pause = 20ms;; pause = std::min<Duration>(pause + pause / 8, 1s)) {
    if (ends_by(socket, Clock::now() + pause)) return;
    if (cancel()) give_up_at = Clock::now() + kGoodbyeLimit;
    if (Clock::now() >= give_up_at) break;
    if (Clock::now() < inquire_at) continue;
    if (!is_seen_working(departure, tools)) break;
    inquire_at = Clock::now() + kInquiryPeriod;
    if (std::exchange(logged, true)) continue;
    log_warning("{} keeps its place in the pool: backend {} has ignored cancel requests for {} s",
                departure.label, Reader(server.cancel_key).u32(), seconds());
  }
  if (ends_by(socket, Clock::now() + 20ms)) return;  // while its host was being asked
  log_warning("{} has not closed its end in {} s, and is given up", departure.label, seconds());
}

}  // namespace cistern
