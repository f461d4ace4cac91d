#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "insights/churn/rates.h"
#include "insights/churn/render.h"
#include "insights/churn/tracker.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kCounterKeys[] = {"connections", "disconnections", "failed_logins"};
constexpr const char* kVerdictKeys[] = {"use_pooler", "consider_pooler", "no_pooler_needed",
                                        "already_pooled", "unknown"};

Json peak_json(const Report& report, const Peak& peak) {
  Json json = {{"count", peak.count}, {"time", nullptr}};
  if (report.timed() && peak.count > 0) json["time"] = iso_time(peak.time, report.offset);
  return json;
}

void add_time_json(const Report& report, Json& json) {
  json["period"] = json["rates"] = nullptr;
  json["bursts"] = Json::array();
  if (!report.timed()) return;
  json["period"] = {{"start", iso_time(report.first, report.offset)},
                    {"end", iso_time(report.last, report.offset)},
                    {"seconds", report.seconds}};
  for (std::size_t i = 0; i < report.rates.size(); ++i) {
    const Rate& rate = report.rates[i];
    json["rates"][kCounterKeys[i]] = {{"per_second", rate.per_second},
                                      {"per_minute", rate.per_second * 60},
                                      {"peak_second", peak_json(report, rate.second)},
                                      {"peak_minute", peak_json(report, rate.minute)}};
  }
  for (const Burst& burst : report.bursts) {
    json["bursts"].push_back({{"start", iso_time(burst.start, report.offset)},
                              {"seconds", burst.end - burst.start},
                              {"connections", burst.connections},
                              {"failed_logins", burst.failed_logins},
                              {"peak_per_second", burst.peak_per_second}});
  }
}

void add_session_json(const Report& report, Json& json) {
  json["peak_concurrency"] = json["session_ms"] = json["short_session_share"] = nullptr;
  if (report.peak_concurrency) {
    json["peak_concurrency"] = peak_json(report, *report.peak_concurrency);
  }
  if (const auto& lengths = report.lengths) {
    json["session_ms"] = {{"p50", lengths->p50},
                          {"p90", lengths->p90},
                          {"p95", lengths->p95},
                          {"p99", lengths->p99},
                          {"max", lengths->longest}};
    json["short_session_share"] = lengths->short_share;
  }
  json["median_setup_ms"] = report.median_setup_ms ? Json(*report.median_setup_ms) : Json();
  Json& causes = json["failed_logins_by_cause"] = Json::object();
  for (const auto& [cause, count] : report.refusals) causes[std::string(cause)] = count;
}

Json groups_json(const std::vector<Group>& groups) {
  Json rows = Json::array();
  for (const Group& group : groups) {
    const double mean =
        group.session_ms / static_cast<double>(std::max<std::int64_t>(group.disconnections, 1));
    rows.push_back({{"name", to_utf8(group.name)},
                    {"connections", group.connections},
                    {"disconnections", group.disconnections},
                    {"failed_logins", group.failed_logins},
                    {"short_sessions", group.short_sessions},
                    {"mean_session_ms", group.disconnections > 0 ? Json(mean) : Json()}});
  }
  return rows;
}

}  // namespace

void render_json(const Report& report, std::ostream& out) {
  Json json;
  for (std::size_t i = 0; i < report.totals.size(); ++i) json[kCounterKeys[i]] = report.totals[i];
  json["source"] = report.source == Source::Pooler ? "pooler" : "postgres";
  json["connections_counted_from"] = report.basis;
  if (report.source == Source::Pooler) json["server_connections"] = report.server_connections;
  json["skipped_lines"] = report.skipped_lines;
  json["input"] = {{"files", report.files},
                   {"bytes", report.bytes},
                   {"lines", report.lines},
                   {"formats", report.formats}};
  json["notes"] = report.notes;
  add_time_json(report, json);
  add_session_json(report, json);

  const Advice& advice = report.advice;
  json["verdict"] = {{"code", kVerdictKeys[static_cast<std::size_t>(advice.verdict)]},
                     {"headline", advice.headline},
                     {"reasons", advice.reasons},
                     {"pool_size", advice.pool_size ? Json(*advice.pool_size) : Json()},
                     {"configuration", advice.configuration},
                     {"method", advice.method},
                     {"limits", advice.limits}};
  for (std::size_t trait = 0; trait < report.groups.size(); ++trait) {
    json[fmt::format("by_{}", kTraitNames[trait])] = groups_json(report.groups[trait]);
  }
  out << json.dump(2) << '\n';
}

void render_csv(const Report& report, std::int64_t interval, std::ostream& out) {
  out << "time,connections,disconnections,failed_logins,peak_concurrency\n";
  for_each_step(report, interval, [&](const Point& point) {
    out << fmt::format("{},{},{},{},{}\n", iso_time(point.time, report.offset),
                       point.counts[Connections], point.counts[Disconnections],
                       point.counts[Failures],
                       report.peak_concurrency ? std::to_string(point.open) : "");
  });
}

}  // namespace cistern::insights
