#include "insights/web/dashboard.h"

#include <fmt/format.h>
#include <web_assets.h>

#include <algorithm>
#include <ctime>

#include "insights/history/overview.h"
#include "insights/text/units.h"
#include "insights/web/documents.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kLatestTime = 253'402'300'800;  // the year 10000
constexpr std::size_t kCsvRows = 1000;

Response asset(std::string_view path) {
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

// A young history gets a short view, so that it fills the chart.
std::int64_t default_span(std::int64_t age) {
  return age <= 60 ? 60 : age <= 300 ? 300 : age <= 900 ? 900 : 3600;
}

Result<OverviewRequest> parse_view(const Request& request, std::int64_t now,
                                   std::int64_t history_start) {
  const auto parameter = [&](std::string_view name) {
    const auto found = request.query.find(name);
    return found == request.query.end() ? std::string_view() : found->second;
  };
  OverviewRequest view{.to = now};
  if (!parameter("from").empty() || !parameter("to").empty()) {
    view.from = parse_integer(parameter("from")).value_or(-1);
    view.to = parse_integer(parameter("to")).value_or(-1);
    if (view.from < 0 || view.to <= view.from || view.to > kLatestTime) {
      return failure("from and to must be seconds since 1970, with from before to");
    }
  } else {
    const auto span = parameter("last").empty() ? default_span(now - history_start)
                                                : parse_duration(parameter("last"));
    if (!span) return failure("last must be a duration, such as 15m, 6h or 7d");
    view.from = std::max<std::int64_t>(now - *span, 0);
  }
  if (!parameter("by").empty()) {
    const auto* name = std::ranges::find(kDimensionNames, parameter("by"));
    if (name == kDimensionNames.end()) {
      return failure(fmt::format("by must be one of {}", fmt::join(kDimensionNames, ", ")));
    }
    view.stack_by = static_cast<Dimension>(name - kDimensionNames.begin());
  }
  return view;
}

}  // namespace

Response Dashboard::handle(const Request& request) const {
  if (auto refusal = access_.check(request)) return std::move(*refusal);
  if (request.method != "GET" && request.method != "HEAD") {
    return {.status = 405,
            .body = "The dashboard is read-only.\n",
            .headers = {{"Allow", "GET, HEAD"}}};
  }
  if (request.path == "/api/overview") return report(request, false);
  if (request.path == "/api/top.csv") return report(request, true);
  return asset(request.path);
}

Response Dashboard::report(const Request& request, bool as_csv) const {
  const auto unreadable = [](const std::string& why) {
    return Response{.status = 500, .body = fmt::format("cannot read the history: {}\n", why)};
  };
  const std::int64_t now = std::time(nullptr);
  const auto start = read_history_start(history_path_);
  if (!start) return unreadable(start.error());
  auto wanted = parse_view(request, now, start->value_or(now));
  if (!wanted) return {.status = 400, .body = wanted.error() + '\n'};
  if (as_csv) wanted->rows = kCsvRows;
  const auto view = read_overview(history_path_, *wanted);
  if (!view) return unreadable(view.error());

  if (!as_csv) {
    return {.type = "application/json", .body = overview_json(*view, board_.get(), now, *start)};
  }
  const std::string_view name = kDimensionNames[static_cast<std::size_t>(wanted->stack_by)];
  return {.type = "text/csv; charset=utf-8",
          .body = top_csv(*view, wanted->stack_by),
          .headers = {
              {"Content-Disposition", fmt::format("attachment; filename=\"top-{}.csv\"", name)}}};
}

}  // namespace cistern::insights
