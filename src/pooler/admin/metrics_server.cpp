#include "pooler/admin/metrics_server.h"

#include <fcntl.h>

#include <future>

#include "pooler/admin/metrics.h"
#include "pooler/log/log.h"
#include "pooler/net/listener.h"
#include "pooler/net/tls_context.h"

namespace cistern {
namespace {

constexpr auto kAnswerTimeout = std::chrono::seconds(5);

// Why new clients should go elsewhere; empty if they need not. A pause or a database that is down
// is no reason: every instance would say it at once, and clients would fail instead of waiting.
std::string_view unreadiness(const ReportSources& sources, const Operations& operations) {
  if (operations.shutting_down()) return "shutting down";
  return sources.steering.mode().suspended ? "suspended" : "";
}

std::map<std::string_view, std::time_t> certificates_end(const ActiveConfig& config) {
  std::map<std::string_view, std::time_t> ends;
  for (const auto& [side, tls] :
       {std::pair("client", config.client_tls), std::pair("server", config.server_tls)}) {
    if (const auto end = tls ? tls->expires_at() : std::nullopt) ends[side] = *end;
  }
  return ends;
}

HttpServer::Options http_options() {
  return {.connections = 64,
          // So that one caller that trickles its requests cannot shut out the health checks.
          .connections_of_a_caller = 32,
          .idle_seconds = 10,
          .request_memory = 16 << 10,
          // A kept connection would hold a thread, and stay with the old process in an upgrade.
          .headers = {{"Allow", "GET, HEAD"}, {"Connection", "close"}}};
}

HttpResponse plain_text(unsigned status, std::string body) {
  return {.status = status, .body = std::move(body)};
}

}  // namespace

std::expected<std::unique_ptr<MetricsServer>, std::string> MetricsServer::start(
    Loop& loop, const ReportSources& sources, const Operations& operations, IoBackend backend) {
  const Settings& settings = sources.config->settings;
  if (settings.metrics_listen.empty()) return nullptr;
  const auto listeners =
      open_shared_listeners(*HostAndPort::parse(settings.metrics_listen), settings);
  if (!listeners) return std::unexpected("metrics_listen: " + listeners.error());
  std::unique_ptr<MetricsServer> server(new MetricsServer(loop, sources, operations, backend));
  for (const Listener& listener : *listeners) {
    auto http = HttpServer::start(Fd(fcntl(listener.fd(), F_DUPFD_CLOEXEC, 0)), http_options(),
                                  std::bind_front(&MetricsServer::respond, server.get()));
    if (!http) {
      return std::unexpected("metrics_listen: cannot serve HTTP on " + listener.name());
    }
    server->servers_.push_back(std::move(http));
    log_info("serving metrics on {}", listener.name());
  }
  return server;
}

MetricsServer::~MetricsServer() {
  stopping_ = true;
  servers_.clear();
}

template <typename Answer, typename Question>
std::optional<Answer> MetricsServer::ask(unsigned parts, Question question) const {
  std::promise<Answer> promise;
  std::future<Answer> answer = promise.get_future();
  loop_.post([sources = sources_, parts, question, promise = std::move(promise)]() mutable {
    sources.surveyor.take(
        parts, [sources, question, promise = std::move(promise)](const Survey& survey) mutable {
          promise.set_value(question(sources, survey));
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

HttpResponse MetricsServer::respond(const HttpRequest& request) const {
  const std::string& path = request.path;
  if (request.method != "GET" && request.method != "HEAD") return plain_text(405, "use GET\n");
  if (path == "/metrics") {
    const auto take_snapshot = [backend = keyword(backend_), &operations = operations_](
                                   const ReportSources& sources, const Survey& survey) {
      MetricsSnapshot snapshot = MetricsSnapshot::make(sources, survey, backend);
      snapshot.ready = unreadiness(sources, operations).empty();
      snapshot.reloads = operations.config().records();
      snapshot.certificates_end = certificates_end(*sources.config);
      return snapshot;
    };
    if (const auto snapshot = ask<MetricsSnapshot>(Survey::kRoutes, take_snapshot)) {
      return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = write_metrics(*snapshot)};
    }
  } else if (path == "/healthz" || path == "/readyz") {
    const auto check_health = [&operations = operations_](const ReportSources& sources,
                                                          const Survey&) {
      return unreadiness(sources, operations);
    };
    if (const auto reason = ask<std::string_view>(0, check_health)) {
      if (path == "/healthz" || reason->empty()) return plain_text(200, "ok\n");
      return plain_text(503, fmt::format("{}\n", *reason));
    }
  } else {
    return plain_text(404, "try /metrics, /healthz or /readyz\n");
  }
  return plain_text(503, "not responding\n");
}

}  // namespace cistern
