#include "insights/web/json.h"

namespace cistern::insights {
namespace {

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
               {"has_queries", facts.has_queries},
               {"pools", Json::array()},
               {"pins", Json::array()}};
  for (const PoolState& pool : facts.pools) {
    json["pools"].push_back({{"database", pool.database},
                             {"dbname", facts.dbname_of(pool.database)},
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
                            {"dbname", facts.dbname_of(pin.database)},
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

Json cache_json(const CacheFacts& cache) {
  if (!cache.installed) return nullptr;
  Json json = {{"size", cache.size},
               {"seconds", rounded(cache.seconds)},
               {"time_saved_ms", rounded(cache.time_saved_ms)},
               {"has_sizing", cache.has_sizing},
               {"disk_reads", cache.disk_reads},
               {"curve", Json::array()}};
  for (const CacheSizing& each : cache.curve) {
    json["curve"].push_back({{"size", each.size},
                             {"hit_ratio", rounded(each.hit_ratio)},
                             {"time_saved_ms", rounded(each.time_saved_ms)}});
  }
  return json;
}

Json database_facts_json(const DatabaseFacts& facts) {
  return {{"version", facts.version},
          {"standby", facts.is_standby},
          {"streaming", facts.is_streaming},
          {"lag_seconds", rounded(facts.lag_seconds)},
          {"sees_all_sessions", facts.sees_all_sessions},
          {"has_statements", facts.has_statements},
          {"statements_problem", facts.statements_problem},
          {"has_cache", facts.cache.installed},
          {"cache_problem", facts.cache.problem},
          {"cache", cache_json(facts.cache)}};
}

}  // namespace

Json status_json(const Status& status) {
  Json poolers = Json::array();
  for (const PoolerStatus& each : status.poolers) {
    poolers.push_back(source_json(each.source, pooler_facts_json(each.facts)));
  }
  return {{"database", source_json(status.database, database_facts_json(status.database_facts))},
          {"pooler", poolers.empty() ? Json() : poolers.front()},
          {"poolers", poolers},
          {"log", source_json(status.log, {{"problem", status.log_problem}})},
          {"history_error", status.history_error},
          {"retention", status.retention}};
}

}  // namespace cistern::insights
