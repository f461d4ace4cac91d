#include "pooler/proxy/dial.h"

#include "pooler/log/log.h"
#include "pooler/proxy/server_login.h"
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

class Dialer {
 public:
  Dialer(const DialPlan& plan, Resolver& resolver, ScramKeyCache& key_cache)
      : plan_(plan), settings_(plan.runtime->settings()), resolver_(resolver), keys_(key_cache) {}

  std::expected<OpenedServer, DialError> try_host(std::size_t index) {
    const std::vector<std::string>& hosts = plan_.database.hosts;
    const std::string& host = hosts.empty() ? settings_.unix_socket_dir : hosts[index];
    const std::uint16_t port = plan_.database.port_of(index);
    if (hosts.empty() || is_socket_directory(host)) {
      return try_endpoint({host, Address::unix_socket(port)});
    }
    name(host + ":" + std::to_string(port));
    const auto addresses = resolver_.resolve(host, port, deadline());
    if (!addresses) {
      log_warning("{} DNS lookup failed: {}", label_, addresses.error());
      return fail(unreachable("server DNS lookup failed"));
    }
    std::expected<OpenedServer, DialError> result = std::unexpected(DialError{});
    for (const Address& address : *addresses) {
      result = try_endpoint({host, address});
      if (result || result.error().rejected) break;
    }
    return result;
  }

 private:
  Time deadline() const { return expiry(Clock::now(), settings_.server_connect_timeout); }

  void name(std::string_view where) {
    label_ = fmt::format("S-{}: {}/{}@{}", static_cast<const void*>(this), plan_.database.name,
                         plan_.user, where);
    started_ = Clock::now();
  }

  std::unexpected<DialError> fail(DialError error) const {
    if (error.rejected && !plan_.replication.empty()) error.refusal.message = "login failed";
    log_info("{} closing because: {} (age={}s)", label_, error.refusal.message,
             elapsed(started_, Clock::now()) / std::chrono::seconds(1));
    return std::unexpected(std::move(error));
  }

  std::expected<OpenedServer, DialError> try_endpoint(const Endpoint& endpoint) {
    name(endpoint.address.text());
    const TlsContext* tls = endpoint.address.is_unix() ? nullptr : plan_.runtime->server_tls.get();
    // As in libpq, `allow` tries in the clear first.
    const bool clear_first = tls != nullptr && tls->mode() == SslMode::Allow;
    auto opened = open(endpoint, clear_first ? nullptr : tls);
    if (!opened && clear_first && opened.error().refusal.code == "28000")
      opened = open(endpoint, tls);
    if (!opened) return fail(std::move(opened.error()));
    return opened;
  }

  std::expected<OpenedServer, DialError> open(const Endpoint& endpoint, const TlsContext* tls) {
    auto socket = connect_to(endpoint, settings_, deadline());
    if (!socket) {
      log_warning("{} could not connect: {}", label_, socket.error().message);
      return std::unexpected(unreachable("connect failed"));
    }
    if (settings_.log_connections) {
      const bool local = endpoint.address.is_unix();
      log_info("{} new connection to server{}", label_,
               local ? "" : " (from " + local_address(socket->fd()).text() + ")");
    }
    if (tls != nullptr) {
      const auto answer = socket->request_tls(*tls, endpoint.host);
      if (!answer) return std::unexpected(socket_failure(answer.error(), label_));
      if (*answer == BlockingSocket::TlsAnswer::Refused && tls->required()) {
        return std::unexpected(unreachable("server refused SSL"));
      }
      if (socket->tls() != nullptr && settings_.log_connections) {
        log_info("{} SSL established: {}", label_, socket->tls()->description());
      }
    }
    auto opened = log_in(*socket, plan_, keys_, label_);
    if (opened) opened->endpoint = endpoint;
    return opened;
  }

  const DialPlan& plan_;
  const Settings& settings_;
  Resolver& resolver_;
  ScramKeyCache& keys_;
  std::string label_;
  Time started_;
};

}  // namespace

bool is_socket_directory(std::string_view host) {
  return host.starts_with('/') || host.starts_with('@');
}

std::expected<OpenedServer, DialError> dial(const DialPlan& plan, Resolver& resolver,
                                            ScramKeyCache& key_cache) {
  Dialer dialer(plan, resolver, key_cache);
  const std::size_t count = std::max<std::size_t>(plan.database.hosts.size(), 1);
  for (std::size_t tried = 1;; ++tried) {
    const std::size_t index = (plan.first_host + tried - 1) % count;
    auto opened = dialer.try_host(index);
    if (opened) opened->host_index = index;
    if (opened || tried == count) return opened;
  }
}

SocketResult<> send_cancel(const Endpoint& endpoint, std::string_view key, const Runtime& runtime,
                           bool with_tls) {
  const Settings& settings = runtime.settings();
  auto socket = connect_to(endpoint, settings, expiry(Clock::now(), settings.cancel_wait_timeout));
  if (!socket) return std::unexpected(socket.error());
  if (with_tls && runtime.server_tls && !endpoint.address.is_unix()) {
    const auto answer = socket->request_tls(*runtime.server_tls, endpoint.host);
    if (!answer) return std::unexpected(answer.error());
  }
  Buffer request;
  Writer(request, '\0').u32(kCancelRequestCode).bytes(key);
  if (auto sent = socket->send(request.view()); !sent) return sent;
  return socket->wait_for_close();
}

}  // namespace cistern
