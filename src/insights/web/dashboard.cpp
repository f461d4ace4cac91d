#include "insights/web/dashboard.h"

#include <fmt/format.h>
#include <web_assets.h>

#include <algorithm>
#include <ctime>

#include "insights/web/documents.h"
#include "insights/web/prometheus.h"
#include "insights/web/view_query.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kPresentSeconds = 300;  // the period of /metrics and of the list of servers

HttpResponse asset(std::string_view path) {
  static constexpr std::pair<std::string_view, std::string_view> kTypes[] = {
      {".html", "text/html; charset=utf-8"},
      {".css", "text/css; charset=utf-8"},
      {".js", "text/javascript; charset=utf-8"},
      {".svg", "image/svg+xml"}};
  if (path == "/") path = "/index.html";
  for (const auto& [name, contents] : kEmbedded) {
    if (!path.starts_with('/') || path.substr(1) != name) continue;
    for (const auto& [ending, type] : kTypes) {
      if (name.ends_with(ending)) return {.type = type, .body = std::string(contents)};
    }
  }
  return {.status = 404, .body = "There is no such page.\n"};
}

HttpResponse unreadable(const std::string& why) {
  return {.status = 500, .body = fmt::format("cannot read the history: {}\n", why)};
}

}  // namespace

HttpResponse Dashboard::handle(const HttpRequest& request) const {
  if (auto refusal = access_.check(request)) return std::move(*refusal);
  if (request.method != "GET" && request.method != "HEAD") {
    return {.status = 405,
            .body = "The dashboard is read-only.\n",
            .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (request.path == "/api/overview") return report_on_one(request, false);
  if (request.path == "/api/top.csv") return report_on_one(request, true);
  if (request.path == "/api/servers") return report_on_all(false);
  if (request.path == "/metrics") return report_on_all(true);
  HttpResponse response = asset(request.path);
  if (!request.parameter("token").empty()) {
    response.headers.emplace_back(
        "Set-Cookie",
        fmt::format("{}; Max-Age=31536000; HttpOnly; SameSite=Lax", link_cookie(request)));
  }
  return response;
}

HttpResponse Dashboard::report_on_one(const HttpRequest& request, bool as_csv) const {
  const std::string_view label = request.parameter("server");
  const auto server =
      label.empty() ? servers_.begin() : std::ranges::find(servers_, label, &WatchedServer::label);
  if (server == servers_.end()) {
    return {.status = 400, .body = "server must be one of the labels in /api/servers\n"};
  }
  const std::int64_t now = std::time(nullptr);
  const auto start = read_history_start(server->history_path);
  if (!start) return unreadable(start.error());
  auto wanted = parse_view(request, now, start->value_or(now));
  if (!wanted) return {.status = 400, .body = wanted.error() + '\n'};
  if (as_csv) wanted->rows = kMostRows;
  const auto report = read_report(*server, *wanted, now);
  if (!report) return unreadable(report.error());

  if (!as_csv) return {.type = "application/json", .body = overview_json(*report, servers_.size())};
  const std::string_view name = kDimensionNames[static_cast<std::size_t>(wanted->stack_by)];
  return {.type = "text/csv; charset=utf-8",
          .body = top_csv(report->view, wanted->stack_by),
          .headers = {
              {"Content-Disposition", fmt::format("attachment; filename=\"top-{}.csv\"", name)}}};
}

HttpResponse Dashboard::report_on_all(bool as_metrics) const {
  const std::int64_t now = std::time(nullptr);
  std::vector<ServerReport> reports;
  for (const WatchedServer& server : servers_) {
    auto report = read_report(server, {.from = now - kPresentSeconds, .to = now}, now);
    if (!report) return unreadable(report.error());
    reports.push_back(std::move(*report));
  }
  if (!as_metrics) return {.type = "application/json", .body = servers_json(reports)};
  return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = prometheus_text(reports)};
}

}  // namespace cistern::insights
