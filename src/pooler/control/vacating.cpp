#include "pooler/control/vacating.h"

namespace cistern {

void Vacating::begin(const ManagedPool& issuer, const std::string& dbname, Time now) {
  if (!issuer.hosts()) return;
  std::erase_if(requests_,
                [&](auto& old) { return old.hosts == issuer.hosts() && old.dbname == dbname; });
  serve(requests_.emplace_back(issuer.route(), issuer.hosts(), dbname,
                               now + std::chrono::seconds(5)));
}

void Vacating::tick(Time now) {
  if (requests_.empty()) return;
  for (auto& [id, pool] : pools_) pool.set_vacated(false);
  std::erase_if(requests_, [&](const Request& request) { return now >= request.until; });
  for (const Request& request : requests_) serve(request);
}

void Vacating::serve(const Request& request) {
  const auto is_its_host = [&](const auto& host) {
    return request.hosts->index_of(*host).has_value();
  };
  std::vector<ManagedPool*> its_pools;
  for (auto& [id, pool] : pools_) {
    if (!pool.database() || !pool.hosts() || pool.database()->dbname != request.dbname ||
        std::ranges::none_of(pool.hosts()->hosts, is_its_host)) {
      continue;
    }
    if (pool.route()->clients > (pool.route() == request.issuer.lock() ? 1 : 0)) return;
    its_pools.push_back(&pool);
  }
  for (ManagedPool* pool : its_pools) {
    pool->set_vacated(true);
    closer_.close_all_idle(*pool, "a command needs its database to itself");
    // The next database of this name may be another, or none.
    if (pool->route()->clients > 0) continue;
    pool->route()->set_defaults(nullptr);
    pool->route()->database->catalog.store.outdate();
  }
}

}  // namespace cistern
