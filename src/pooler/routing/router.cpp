#include "pooler/routing/router.h"

namespace cistern {

bool shares_pipelines(const Route::Shard& shard) {
  const Settings& settings = shard.config->settings;
  const bool resets = settings.server_reset_query_always && !settings.server_reset_query.empty();
  return shard.settings.shared_pipelines && shard.rules.mode != PoolMode::Session && !resets;
}

Path choose_path(const RequestFacts& request, const ClientSession& client,
                 const Knowledge& catalog) {
  const bool shareable =
      request.short_read && request.short_read->is_plain(request.effects(), catalog, client);
  return shareable ? Path::SharedPipeline : Path::OwnServer;
}

}  // namespace cistern
