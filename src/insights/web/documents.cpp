#include "insights/web/documents.h"

#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <span>

#include "insights/text/escape.h"
#include "insights/web/figures.h"
#include "insights/web/json.h"
#include "insights/web/read_shares.h"

namespace cistern::insights {
namespace {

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
        kPoolerServersActive, kPoolerPins, kPoolerTransactions, kBlocked, kReplicationLag}) {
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
  json["cache_hit_ratio"] = chart_json(view, cache_hit_ratio);
  return json;
}

Json load_json(const Overview& view) {
  Json series = Json::array();
  for (const LoadSeries& one : view.series) {
    Json values = Json::array();
    for (std::size_t i = 0; i < view.steps(); ++i) {
      const bool known = view.at(view.database_samples(), i).count > 0 || one.values[i] > 0;
      values.push_back(known ? rounded(one.values[i]) : Json());
    }
    series.push_back({{"name", one.name ? Json(*one.name) : Json()},
                      {"id", one.id},
                      {"values", std::move(values)}});
  }
  return {{"average", rounded(view.load)},
          {"before", rounded(view.load_before)},
          {"estimated", view.estimated},
          {"series", std::move(series)}};
}

// The end of the last step with samples that cannot be filtered.
Json unfilterable_until(const Overview& view) {
  for (std::size_t i = view.steps(); i > 0; --i) {
    if (view.at(metric::kSamples, i - 1).count > view.at(metric::kFilterableSamples, i - 1).count) {
      return view.start(i);
    }
  }
  return nullptr;
}

using WorkFigure = Value (*)(const Work& work, double seconds);

// The first three are in every row, and in CSV.
constexpr std::pair<const char*, WorkFigure> kWorkFigures[] = {
    {"calls_per_second", [](const Work& w, double seconds) { return ratio(w.calls, seconds); }},
    {"mean_ms", [](const Work& w, double) { return ratio(w.time_ms, w.calls); }},
    {"rows_per_call", [](const Work& w, double) { return ratio(w.rows, w.calls); }},
    {"blocks_hit_per_call", [](const Work& w, double) { return ratio(w.blocks_hit, w.calls); }},
    {"blocks_read_per_call", [](const Work& w, double) { return ratio(w.blocks_read, w.calls); }},
    {"blocks_dirtied_per_call",
     [](const Work& w, double) { return ratio(w.blocks_dirtied, w.calls); }},
    {"temp_blocks_per_call", [](const Work& w, double) { return ratio(w.temp_blocks, w.calls); }},
    {"hit_ratio",
     [](const Work& w, double) { return ratio(w.blocks_hit, w.blocks_hit + w.blocks_read); }}};
constexpr auto kRowFigures = std::span(kWorkFigures).first<3>();

Json row_json(const Overview& view, const LoadRow& row) {
  Json json = {
      {"name", row.name}, {"id", row.id}, {"load", rounded(row.load)}, {"waits", Json::array()}};
  for (const NamedLoad& wait : row.waits) {
    json["waits"].push_back({{"name", wait.name}, {"load", rounded(wait.load)}});
  }
  if (row.load_before) json["load_before"] = rounded(row.load_before);
  if (!row.example.empty()) json["example"] = row.example;
  if (row.work) {
    json["calls"] = std::llround(row.work->calls);
    for (const auto& [name, figure] : kRowFigures) {
      json[name] = rounded(figure(*row.work, view.counted_seconds));
    }
  }
  return json;
}

using TrafficFigure = Value (*)(const Traffic& traffic);

constexpr std::pair<const char*, TrafficFigure> kTrafficFigures[] = {
    {"p50_ms", [](const Traffic& t) { return t.percentile_ms(0.5); }},
    {"p95_ms", [](const Traffic& t) { return t.percentile_ms(0.95); }},
    {"p99_ms", [](const Traffic& t) { return t.percentile_ms(0.99); }},
    {"mean_wait_ms", [](const Traffic& t) {
       return ratio(static_cast<double>(t.wait_us) / 1000, static_cast<double>(t.calls));
     }}};

Json traffic_json(const Overview& view, const TrafficHistory& traffic) {
  Json json = {{"calls", traffic.total.calls},
               {"errors", traffic.total.errors},
               {"error_codes", traffic.total.error_codes},
               {"coarse", traffic.coarse}};
  for (const auto& [name, figure] : kTrafficFigures) {
    Json values = Json::array();
    for (const Traffic& step : traffic.steps) values.push_back(rounded(figure(step)));
    json["metrics"][name] = {{"value", rounded(figure(traffic.total))},
                             {"values", std::move(values)}};
  }
  Json rates = Json::array();
  for (std::size_t i = 0; i < view.steps(); ++i) {
    rates.push_back(rounded(ratio(traffic.errors[i], view.at(metric::kPoolerSamples, i).sum)));
  }
  const double errors = std::reduce(traffic.errors.begin(), traffic.errors.end());
  json["metrics"]["errors_per_second"] = {
      {"value", rounded(ratio(errors, view.total(metric::kPoolerSamples).sum))},
      {"values", std::move(rates)}};
  return json;
}

Json statement_json(const Overview& view) {
  if (!view.statement) return nullptr;
  const StatementHistory& statement = *view.statement;
  Json json = {{"name", statement.name},
               {"example", statement.example},
               {"calls", std::llround(statement.total.calls)},
               {"pooler", statement.traffic ? traffic_json(view, *statement.traffic) : Json()},
               {"plans", Json::array()}};
  // The work of the last few seconds may not have been read yet.
  double uncounted = view.counted_seconds;
  std::vector<double> seconds;
  for (std::size_t i = 0; i < view.steps(); ++i) {
    uncounted -= seconds.emplace_back(std::min(uncounted, view.at(metric::kSamples, i).sum));
  }
  for (const auto& [name, figure] : kWorkFigures) {
    Json values = Json::array();
    for (std::size_t i = 0; i < view.steps(); ++i) {
      values.push_back(rounded(figure(statement.steps[i], seconds[i])));
    }
    json["metrics"][name] = {{"value", rounded(figure(statement.total, view.counted_seconds))},
                             {"values", std::move(values)}};
  }
  for (const PlanHistory& each : view.plans) {
    json["plans"].push_back(
        {{"plan", each.plan},
         {"runs", each.tally.runs},
         {"mean_ms", rounded(ratio(each.tally.time_ms, static_cast<double>(each.tally.runs)))},
         {"first_seen", each.tally.first_seen},
         {"last_seen", each.tally.last_seen}});
  }
  return json;
}

Json blocking_json(const Overview& view) {
  Json json = {{"time", view.blocking.empty() ? Json() : Json(view.blocking.front().seen)},
               {"sessions", Json::array()},
               {"worst_moments", view.worst_moments}};
  for (const Session& each : view.blocking) {
    Json session = {{"pid", each.pid},
                    {"blocked_by", each.blocked_by},
                    {"victims", each.victims},
                    {"state", each.state},
                    {"state_seconds", each.state_seconds},
                    {"transaction_seconds",
                     each.transaction_seconds < 0 ? Json() : Json(each.transaction_seconds)},
                    {"prepared_as", each.handle}};
    for (std::size_t i = 0; i < kDimensions; ++i) {
      session[std::string(kDimensionNames[i])] = each.names[i];
    }
    json["sessions"].push_back(std::move(session));
  }
  return json;
}

Json findings_json(const std::vector<Finding>& findings) {
  Json json = Json::array();
  for (const Finding& finding : findings) {
    json.push_back({{"kind", finding.kind},
                    {"severity", kSeverityNames[static_cast<std::size_t>(finding.severity)]},
                    {"title", finding.title},
                    {"evidence", finding.evidence},
                    {"advice", finding.advice}});
    if (!finding.command.empty()) json.back()["command"] = finding.command;
    if (finding.moment != 0) json.back()["at"] = finding.moment;
    if (finding.statement != 0) json.back()["statement"] = finding.statement;
  }
  return json;
}

}  // namespace

std::string overview_json(const ServerReport& report, std::size_t server_count) {
  const Overview& view = report.view;
  Json json = {{"now", report.now},
               {"history_start", report.history_start ? Json(*report.history_start) : Json()},
               {"from", view.from},
               {"to", view.to},
               {"step", view.step},
               {"gaps", find_gaps(report)},
               {"server_count", server_count},
               {"unfilterable_until", unfilterable_until(view)},
               {"filters", Json::array()}};
  for (const Filter& filter : view.filters) {
    json["filters"].push_back(
        {{"dimension", kDimensionNames[static_cast<std::size_t>(filter.dimension)]},
         {"name", filter.name},
         {"id", filter.id}});
  }
  json["status"] = status_json(report.status);
  json["findings"] = findings_json(report.findings);
  json["checked"] = checks_made(view);
  json["load"] = load_json(view);
  for (std::size_t i = 0; i < kDimensions; ++i) {
    if (static_cast<Dimension>(i) == Dimension::Tag && view.top[i].empty()) continue;
    const std::string name(kDimensionNames[i]);
    json["row_counts"][name] = view.row_counts[i];
    Json& rows = json["top"][name] = Json::array();
    for (const LoadRow& row : view.top[i]) rows.push_back(row_json(view, row));
  }
  json["statement"] = statement_json(view);
  json["blocking"] = blocking_json(view);
  json["metrics"] = metrics_json(view);
  return json_text(json);
}

std::string servers_json(const std::vector<ServerReport>& reports) {
  const auto shares = read_shares(reports);
  Json servers = Json::array();
  for (std::size_t i = 0; i < reports.size(); ++i) {
    const ServerReport& report = reports[i];
    const bool sampled = report.recent.total(metric::kSamples).count > 0;
    servers.push_back({{"label", report.status.database.label},
                       {"load", sampled ? rounded(report.recent.load) : Json()},
                       {"read_share", rounded(shares[i])},
                       {"findings", findings_json(report.findings)},
                       {"status", status_json(report.status)}});
  }
  return json_text({{"servers", std::move(servers)}});
}

std::string top_csv(const Overview& view, Dimension dimension) {
  const auto index = static_cast<std::size_t>(dimension);
  const auto cell = [](Value value) { return value ? fmt::format("{:.4f}", *value) : ""; };
  const bool sql = dimension == Dimension::Sql;
  std::string csv = fmt::format("{},load,share,top_wait{}{}\r\n", kDimensionNames[index],
                                sql ? ",calls_per_second,mean_ms,rows_per_call" : "",
                                view.load_before ? ",load_before" : "");
  for (const LoadRow& row : view.top[index]) {
    csv += fmt::format("{},{},{},{}", csv_cell(row.name), cell(row.load),
                       cell(ratio(row.load, view.load)),
                       csv_cell(row.waits.empty() ? "" : row.waits.front().name));
    for (const auto& [name, figure] : kRowFigures) {
      if (sql) csv += ',' + cell(row.work ? figure(*row.work, view.counted_seconds) : Value());
    }
    if (view.load_before) csv += ',' + cell(row.load_before);
    csv += "\r\n";
  }
  return csv;
}

}  // namespace cistern::insights
