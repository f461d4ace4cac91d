#include "pooler/admin/metrics_server.h"

#include <fcntl.h>
#include <microhttpd.h>

#include <future>

#include "pooler/admin/metrics.h"
#include "pooler/log/log.h"
#include "pooler/net/listener.h"

namespace cistern {
namespace {

constexpr unsigned kMostHttpConnections = 64;
// So that one caller that trickles its requests cannot shut out the health checks.
constexpr unsigned kMostHttpConnectionsOfACaller = kMostHttpConnections / 2;
constexpr unsigned kHttpIdleSeconds = 10;
constexpr std::size_t kHttpRequestMemory = 16 << 10;
constexpr auto kAnswerTimeout = std::chrono::seconds(5);

// Why new clients should go elsewhere; empty if they need not. A pause or a database that is down
// is no reason: every instance would say it at once, and clients would fail instead of waiting.
std::string_view unreadiness(const Pooler& pooler) {
  if (pooler.mode().shutdown != Shutdown::No) return "shutting down";
  return pooler.mode().suspended ? "suspended" : "";
}

MHD_Result on_http_request(void* server, MHD_Connection* connection, const char* path,
                           const char* method, const char* /*version*/, const char* /*upload*/,
                           std::size_t* /*upload_size*/, void** /*state*/) {
  auto response = static_cast<const MetricsServer*>(server)->respond(method, path);
  MHD_Response* reply = MHD_create_response_from_buffer(response.body.size(), response.body.data(),
                                                        MHD_RESPMEM_MUST_COPY);
  if (reply == nullptr) return MHD_NO;
  MHD_add_response_header(reply, MHD_HTTP_HEADER_CONTENT_TYPE, response.content_type);
  MHD_add_response_header(reply, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
  // A connection that was kept would hold a thread, and stay with the old process in an upgrade.
  MHD_add_response_header(reply, MHD_HTTP_HEADER_CONNECTION, "close");
  const MHD_Result queued = MHD_queue_response(connection, response.status, reply);
  MHD_destroy_response(reply);
  return queued;
}

}  // namespace

std::expected<std::unique_ptr<MetricsServer>, std::string> MetricsServer::start(Pooler& pooler,
                                                                                IoBackend backend) {
  const Settings& settings = pooler.config()->settings;
  if (settings.metrics_listen.empty()) return nullptr;
  const auto listeners =
      open_shared_listeners(*HostAndPort::parse(settings.metrics_listen), settings);
  if (!listeners) return std::unexpected("metrics_listen: " + listeners.error());
  std::unique_ptr<MetricsServer> server(new MetricsServer(pooler, backend));
  for (const Listener& listener : *listeners) {
    // The library closes the descriptor that it is given.
    MHD_Daemon* daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr,
        nullptr, on_http_request, server.get(), MHD_OPTION_LISTEN_SOCKET,
        fcntl(listener.fd(), F_DUPFD_CLOEXEC, 0), MHD_OPTION_CONNECTION_LIMIT, kMostHttpConnections,
        MHD_OPTION_PER_IP_CONNECTION_LIMIT, kMostHttpConnectionsOfACaller,
        MHD_OPTION_CONNECTION_TIMEOUT, kHttpIdleSeconds, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        kHttpRequestMemory, MHD_OPTION_END);
    if (daemon == nullptr) {
      return std::unexpected("metrics_listen: cannot serve HTTP on " + listener.name());
    }
    server->daemons_.push_back(daemon);
    log_info("serving metrics on {}", listener.name());
  }
  return server;
}

MetricsServer::~MetricsServer() {
  stopping_ = true;
  for (MHD_Daemon* daemon : daemons_) MHD_stop_daemon(daemon);
}

template <typename Answer, typename Question>
std::optional<Answer> MetricsServer::ask(unsigned parts, Question question) const {
  std::promise<Answer> promise;
  std::future<Answer> answer = promise.get_future();
  pooler_.loop().post([&pooler = pooler_, parts, question, promise = std::move(promise)]() mutable {
    Survey::take(pooler, parts,
                 [&pooler, question, promise = std::move(promise)](const Survey& survey) mutable {
                   promise.set_value(question(pooler, survey));
                 });
  });
  // In short steps, as the control thread may be in the destructor, waiting for this thread.
  for (const Time end = Clock::now() + kAnswerTimeout; !stopping_ && Clock::now() < end;) {
    if (answer.wait_for(std::chrono::milliseconds(5)) == std::future_status::ready) {
      return answer.get();
    }
  }
  return std::nullopt;
}

MetricsServer::Response MetricsServer::respond(std::string_view method,
                                               std::string_view path) const {
  if (method != "GET" && method != "HEAD") return {MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n"};
  if (path == "/metrics") {
    const auto take_snapshot = [backend = keyword(backend_)](Pooler& pooler, const Survey& survey) {
      MetricsSnapshot snapshot = MetricsSnapshot::make(pooler, survey, backend);
      snapshot.ready = unreadiness(pooler).empty();
      return snapshot;
    };
    if (const auto snapshot = ask<MetricsSnapshot>(Survey::kRoutes, take_snapshot)) {
      return {MHD_HTTP_OK, write_metrics(*snapshot), "text/plain; version=0.0.4; charset=utf-8"};
    }
  } else if (path == "/healthz" || path == "/readyz") {
    const auto check_health = [](const Pooler& pooler, const Survey&) {
      return unreadiness(pooler);
    };
    if (const auto reason = ask<std::string_view>(0, check_health)) {
      if (path == "/healthz" || reason->empty()) return {MHD_HTTP_OK, "ok\n"};
      return {MHD_HTTP_SERVICE_UNAVAILABLE, fmt::format("{}\n", *reason)};
    }
  } else {
    return {MHD_HTTP_NOT_FOUND, "try /metrics, /healthz or /readyz\n"};
  }
  return {MHD_HTTP_SERVICE_UNAVAILABLE, "not responding\n"};
}

}  // namespace cistern
