// What pg_control on disk says about the cluster.
#pragma once

#include "cache/intercept/paths.h"
#include "cache/store/saved_index.h"

namespace cistern::cache {

struct ControlFile {
  static Result<ControlFile> read();

  enum class Sync : bool { No, EachFileStamped };

  // `layout` must outlive the result.
  ClusterState describe(const Layout& layout, Sync sync = Sync::No) const;

  uint64_t hash = 0;
  Lsn checkpoint_redo = 0;
  bool shut_down = false;
  bool all_synced = false;  // A standby can shut down cleanly with no checkpoint.
};

}  // namespace cistern::cache
