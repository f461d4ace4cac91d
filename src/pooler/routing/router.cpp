#include "pooler/routing/router.h"

#include "pooler/config/text.h"
#include "pooler/routing/read_choice.h"

namespace cistern {
namespace {

// A standby can be given neither.
bool needs_writers_session(const ClientSession& client) {
  return !client.rare().temp_tables.empty() || !client.rare().libraries.empty();
}

// A standby refuses SERIALIZABLE, and a transaction with one snapshot could not leave it. Where
// SERIALIZABLE is the default, it also refuses to say how far it has replayed.
bool suits_isolation(const BatchFacts& batch, const ClientSession& client, const Route& route) {
  if (route.serializable) return false;
  const auto own = client.settings.find("default_transaction_isolation");
  const std::string_view level = own.value_or(route.reads_committed ? "read committed" : "");
  return batch.begins ? text::equal_ignoring_case(level, "read committed")
                      : !text::equal_ignoring_case(level, "serializable");
}

}  // namespace

bool shares_pipelines(const Route::Shard& shard) {
  const Settings& settings = shard.config->settings;
  const bool resets = settings.server_reset_query_always && !settings.server_reset_query.empty();
  const Tristate choice = shard.settings.shared_pipelines;
  return (choice == Tristate::On || (choice == Tristate::Auto && shard.rules.tracking)) &&
         shard.rules.mode != PoolMode::Session && !resets;
}

std::expected<ReadConsistency, WriterReason> choose_standby(const BatchFacts& batch,
                                                            const ClientSession& client,
                                                            const Route& route,
                                                            const Route::Shard& shard) {
  const ReadRoute choice = batch.route.value_or(
      route_set_by(client).value_or(route.read_route.load().value_or(ReadRoute::Auto)));
  if (choice == ReadRoute::Writer) return std::unexpected(WriterReason::Chosen);
  if (batch.obstacle) return std::unexpected(*batch.obstacle);
  if (batch.host_bound && choice != ReadRoute::Standby)
    return std::unexpected(WriterReason::HostSpecific);
  if (needs_writers_session(client)) return std::unexpected(WriterReason::SessionState);
  if (!suits_isolation(batch, client, route) ||
      (batch.begins && shard.rules.mode == PoolMode::Statement)) {
    return std::unexpected(WriterReason::Transaction);
  }
  const ReadConsistency usual =
      route.read_consistency.load().value_or(shard.settings.read_consistency);
  return batch.consistency.value_or(consistency_set_by(client).value_or(usual));
}

bool is_standbys_fault(std::string_view code, const BatchFacts& batch) {
  if (code.empty() || code == sqlstate::kQueryCanceled) return false;
  if (!batch.controls.empty()) return true;
  // A write; something that recovery forbids; a name that it has yet to replay.
  for (const std::string_view its :
       {"25006", "0A000", "42P01", "42703", "42883", "42704", "3F000"}) {
    if (code == its) return true;
  }
  // A conflict with recovery, a lock that recovery holds, or trouble with the host.
  for (const std::string_view group : {"08", "40", "53", "55", "57", "58", "72", "XX"}) {
    if (code.starts_with(group)) return true;
  }
  return false;
}

}  // namespace cistern
