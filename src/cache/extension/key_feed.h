// The writer's side of a warm standby.
//
// SHOW is the one command of a replication connection that an extension can answer. So a standby
// needs no database, role or pg_hba.conf line beyond those that it streams with.
#pragma once

namespace cistern::cache {

inline constexpr const char* kKeyFeedSetting = "cistern_cache.keys";

// This connection's next encoded KeyBatch; after the last comes the first again. Empty if the
// cache is off, or on any connection that is not for replication.
const char* next_key_batch();

}  // namespace cistern::cache
