#include "insights/web/view_query.h"

#include <fmt/format.h>

#include <algorithm>

#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kLatestTime = 253'402'300'800;  // the year 10000

// A young history gets a short view, so that it fills the chart.
std::int64_t default_span(std::int64_t age) {
  return age <= 60 ? 60 : age <= 300 ? 300 : age <= 900 ? 900 : 3600;
}

std::optional<Dimension> dimension_named(std::string_view name) {
  const auto* found = std::ranges::find(kDimensionNames, name);
  if (found == kDimensionNames.end()) return std::nullopt;
  return static_cast<Dimension>(found - kDimensionNames.begin());
}

std::optional<std::int64_t> integer_within(std::string_view text, std::int64_t lowest,
                                           std::int64_t highest) {
  const auto value = parse_integer(text);
  return value && *value >= lowest && *value <= highest ? value : std::nullopt;
}

Result<> parse_period(const HttpRequest& request, std::int64_t now, std::int64_t history_start,
                      OverviewRequest& view) {
  if (!request.parameter("from").empty() || !request.parameter("to").empty()) {
    const auto from = integer_within(request.parameter("from"), 0, kLatestTime);
    const auto to = integer_within(request.parameter("to"), from.value_or(0) + 1, kLatestTime);
    if (!from || !to) return failure("from and to must be seconds since 1970, with from before to");
    view.from = *from;
    view.to = *to;
    return {};
  }
  const std::string_view last = request.parameter("last");
  const auto span = last.empty() ? default_span(now - history_start) : parse_duration(last);
  if (!span) return failure("last must be a duration, such as 15m, 6h or 7d");
  view.from = std::max<std::int64_t>(now - *span, 0);
  view.to = now;
  return {};
}

Result<> parse_parameter(std::string_view name, const std::string& value, OverviewRequest& view) {
  if (const auto dimension = dimension_named(name)) {
    view.filters.push_back({*dimension, value});
  } else if (name == "statement") {
    const auto id = integer_within(value, 1, UINT32_MAX);
    if (!id) return failure("statement must be the id of a row of top.sql");
    view.filters.push_back({.id = static_cast<NameId>(*id)});
  } else if (name == "by") {
    const auto by = dimension_named(value);
    if (!by) return failure(fmt::format("by must be one of {}", fmt::join(kDimensionNames, ", ")));
    view.stack_by = *by;
  } else if (name == "rows") {
    view.rows = integer_within(value, 1, kMostRows).value_or(0);
    if (view.rows == 0) return failure(fmt::format("rows must be from 1 to {}", kMostRows));
  } else if (name == "at") {
    view.at = integer_within(value, 0, kLatestTime);
    if (!view.at) return failure("at must be seconds since 1970");
  } else if (name == "compare") {
    if (value != "0" && value != "1") return failure("compare must be 0 or 1");
    view.compare = value == "1";
  }
  return {};
}

}  // namespace

Result<OverviewRequest> parse_view(const HttpRequest& request, std::int64_t now,
                                   std::int64_t history_start) {
  OverviewRequest view;
  Result<> parsed = parse_period(request, now, history_start, view);
  for (const auto& [name, value] : request.query) {
    if (parsed && !value.empty()) parsed = parse_parameter(name, value, view);
  }
  if (!parsed) return failure(parsed.error());
  return view;
}

}  // namespace cistern::insights
