#pragma once

#include <expected>

#include "pooler/routing/batch_facts.h"
#include "pooler/routing/route.h"
#include "pooler/session/request_facts.h"

namespace cistern {

// Decides where a request that has been analysed is to run, before any server is chosen.

// Whether RequestFacts::short_read is of any use.
bool shares_pipelines(const Route::Shard& shard);

inline bool routes_reads(const Route::Shard& shard) {
  return shard.settings.read_from == ReadFrom::Standbys && shard.rules.mode != PoolMode::Session &&
         shard.rules.tracking;
}
// For such a pool: how fresh a standby must be to have the batch, or why only the writer may.
std::expected<ReadConsistency, WriterReason> choose_standby(const BatchFacts& batch,
                                                            const ClientSession& client,
                                                            const Route& route,
                                                            const Route::Shard& shard);

// Whether a standby may have given this error for a reason of its own.
bool is_standbys_fault(std::string_view code, const BatchFacts& batch);

}  // namespace cistern
