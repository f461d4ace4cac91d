#include "insights/web/documents.h"

#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "insights/text/escape.h"
#include "insights/web/findings.h"

namespace cistern::insights {
namespace {

using Json = nlohmann::ordered_json;
using Value = std::optional<double>;

// Four decimals are more than any chart shows, and halve the response.
Json rounded(Value value) { return value ? Json(std::round(*value * 1e4) / 1e4) : Json(); }

Value mean_of(const Measure& measure) {
  return measure.count > 0 ? Value(measure.mean()) : std::nullopt;
}
Value ratio(double part, double whole) { return whole > 0 ? Value(part / whole) : std::nullopt; }

// Looks a metric up, in one step or in the whole view.
using Lookup = std::function<Measure(std::string_view)>;

// {"value": over the whole view, "values": [one a step]}, with null where nothing is known.
Json chart_json(const Overview& view, const std::function<Value(const Lookup&)>& compute) {
  Json values = Json::array();
  for (std::size_t i = 0; i < view.steps(); ++i) {
    values.push_back(rounded(compute([&](std::string_view name) { return view.at(name, i); })));
  }
  return {{"value", rounded(compute([&](std::string_view name) { return view.total(name); }))},
          {"values", std::move(values)}};
}

Json metrics_json(const Overview& view) {
  using namespace metric;
  Json json;
  for (const std::string_view name :
       {kCommits, kBackends, kMaxConnections, kCpus, kFailedLogins, kPoolerClients, kPoolerWaiting,
        kPoolerServersActive, kPoolerPins, kPoolerTransactions}) {
    json[std::string(name)] = chart_json(view, [&](const Lookup& of) { return mean_of(of(name)); });
  }
  const auto add_ratio = [&](const char* name, std::string_view part, std::string_view whole) {
    json[name] =
        chart_json(view, [&](const Lookup& of) { return ratio(of(part).sum, of(whole).sum); });
  };
  add_ratio("pooler_mean_wait_ms", kPoolerWaitTime, kPoolerTransactions);
  add_ratio("cache_read_ms", kCacheHitTime, kCacheHits);
  add_ratio("storage_read_ms", kStorageReadTime, kStorageReads);
  json["seconds_sampled"] = chart_json(view, [](const Lookup& of) { return of(kSamples).sum; });
  json["total_auth_attempts"] = chart_json(view, [](const Lookup& of) {
    const Value sessions = mean_of(of(kSessions));
    return sessions ? Value(*sessions + of(kFailedLogins).mean()) : std::nullopt;
  });
  json["pooler_longest_wait_ms"] = chart_json(view, [](const Lookup& of) {
    const Measure wait = of(kPoolerLongestWait);
    return wait.count > 0 ? Value(wait.highest) : std::nullopt;
  });
  json["cache_hit_ratio"] = chart_json(view, [](const Lookup& of) {
    return ratio(of(kCacheHits).sum, of(kCacheHits).sum + of(kCacheMisses).sum);
  });
  return json;
}

Json load_json(const Overview& view) {
  Json series = Json::array();
  for (const LoadSeries& one : view.series) {
    Json values = Json::array();
    for (std::size_t i = 0; i < view.steps(); ++i) {
      const bool known = view.at(metric::kSamples, i).count > 0 || one.values[i] > 0;
      values.push_back(known ? rounded(one.values[i]) : Json());
    }
    series.push_back(
        {{"name", one.name ? Json(*one.name) : Json()}, {"values", std::move(values)}});
  }
  return {{"average", rounded(view.load)}, {"series", std::move(series)}};
}

struct StatementFigures {
  Value calls_per_second, mean_ms, rows_per_call;
};

StatementFigures figures_of(const Overview& view, const LoadRow& row) {
  if (!row.work) return {};
  const auto calls = static_cast<double>(row.work->calls);
  return {ratio(calls, view.total(metric::kSamples).sum), ratio(row.work->time_ms, calls),
          ratio(static_cast<double>(row.work->rows), calls)};
}

Json row_json(const Overview& view, const LoadRow& row) {
  Json json = {{"name", row.name}, {"load", rounded(row.load)}, {"waits", Json::array()}};
  for (const NamedLoad& wait : row.waits) {
    json["waits"].push_back({{"name", wait.name}, {"load", rounded(wait.load)}});
  }
  if (!row.example.empty()) json["example"] = row.example;
  if (row.work) {
    const StatementFigures figures = figures_of(view, row);
    json["calls"] = row.work->calls;
    json["calls_per_second"] = rounded(figures.calls_per_second);
    json["mean_ms"] = rounded(figures.mean_ms);
    json["rows_per_call"] = rounded(figures.rows_per_call);
  }
  return json;
}

Json findings_json(const Overview& view) {
  static constexpr const char* kSeverities[] = {"problem", "notice", "resolved"};
  Json json = Json::array();
  for (const Finding& finding : find_findings(view)) {
    json.push_back({{"kind", finding.kind},
                    {"severity", kSeverities[static_cast<std::size_t>(finding.severity)]},
                    {"title", finding.title},
                    {"evidence", finding.evidence},
                    {"advice", finding.advice}});
  }
  return json;
}

// Null for a source that is not in use.
Json source_json(const SourceStatus& source, const Json& facts) {
  if (source.label.empty()) return nullptr;
  Json json = {
      {"label", source.label}, {"up", source.up}, {"error", source.error}, {"since", source.since}};
  json.update(facts);
  return json;
}

Json pooler_facts_json(const PoolerFacts& facts) {
  Json json = {{"version", facts.version},
               {"has_pins", facts.has_pins},
               {"pools", Json::array()},
               {"pins", Json::array()}};
  for (const PoolState& pool : facts.pools) {
    json["pools"].push_back({{"database", pool.database},
                             {"user", pool.user},
                             {"mode", pool.mode},
                             {"clients", pool.clients},
                             {"waiting", pool.waiting},
                             {"servers_active", pool.servers_active},
                             {"servers_idle", pool.servers_idle},
                             {"pins", pool.pins},
                             {"longest_wait_ms", pool.longest_wait_ms}});
  }
  for (const Pin& pin : facts.pins) {
    json["pins"].push_back({{"database", pin.database},
                            {"user", pin.user},
                            {"address", pin.address},
                            {"application", pin.application},
                            {"reason", pin.reason},
                            {"fingerprint", pin.fingerprint},
                            {"seconds", pin.seconds},
                            {"server_pid", pin.server_pid}});
  }
  return json;
}

Json status_json(const Status& status) {
  const DatabaseFacts& facts = status.database_facts;
  return {
      {"database", source_json(status.database, {{"version", facts.version},
                                                 {"sees_all_sessions", facts.sees_all_sessions},
                                                 {"has_statements", facts.has_statements},
                                                 {"statements_problem", facts.statements_problem},
                                                 {"has_cache", facts.has_cache},
                                                 {"cache_problem", facts.cache_problem}})},
      {"pooler", source_json(status.pooler, pooler_facts_json(status.pooler_facts))},
      {"log", source_json(status.log, {{"problem", status.log_problem}})},
      {"history_error", status.history_error},
      {"retention", status.retention}};
}

}  // namespace

std::string overview_json(const Overview& view, const Status& status, std::int64_t now,
                          std::optional<std::int64_t> history_start) {
  Json json = {{"now", now},
               {"history_start", history_start ? Json(*history_start) : Json()},
               {"from", view.from},
               {"to", view.to},
               {"step", view.step}};
  json["status"] = status_json(status);
  json["findings"] = findings_json(view);
  json["load"] = load_json(view);
  for (std::size_t i = 0; i < view.top.size(); ++i) {
    Json& rows = json["top"][std::string(kDimensionNames[i])] = Json::array();
    for (const LoadRow& row : view.top[i]) rows.push_back(row_json(view, row));
  }
  json["metrics"] = metrics_json(view);
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string top_csv(const Overview& view, Dimension dimension) {
  const auto index = static_cast<std::size_t>(dimension);
  const auto cell = [](Value value) { return value ? fmt::format("{:.4f}", *value) : ""; };
  const bool sql = dimension == Dimension::Sql;
  std::string csv = fmt::format("{},load,share,top_wait{}\r\n", kDimensionNames[index],
                                sql ? ",calls_per_second,mean_ms,rows_per_call" : "");
  for (const LoadRow& row : view.top[index]) {
    csv += fmt::format("{},{},{},{}", csv_cell(row.name), cell(row.load),
                       cell(ratio(row.load, view.load)), csv_cell(row.waits.front().name));
    if (sql) {
      const auto [calls, latency, rows] = figures_of(view, row);
      csv += fmt::format(",{},{},{}", cell(calls), cell(latency), cell(rows));
    }
    csv += "\r\n";
  }
  return csv;
}

}  // namespace cistern::insights
