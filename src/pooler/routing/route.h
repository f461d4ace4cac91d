#pragma once

#include <vector>

#include "pooler/environment/server_connection.h"
#include "pooler/pool/pool.h"
#include "pooler/routing/account.h"
#include "pooler/routing/connection_counts.h"
#include "pooler/session/process_registry.h"

namespace cistern {

// One database and user: its pool, and all else that its clients and servers share.
class Route : public std::enable_shared_from_this<Route> {
 public:
  // One worker's own part.
  struct alignas(64) Shard {
    ConfigPtr config;  // what `settings` and `rules` were made from
    PoolSettings settings;
    SessionRules rules;
    Stats stats;
    std::uint64_t cluster = 0;  // see ProcessRegistry
    std::shared_ptr<const Knowledge> knowledge;
    // The last login's settings and what they made of `defaults`, for the next one like it.
    struct {
      std::shared_ptr<const Defaults> defaults;
      Parameters settings;
      std::shared_ptr<const Parameters> reported;
    } last_login;
  };

  Route(std::uint64_t its_id, std::shared_ptr<Account> database_account,
        std::shared_ptr<Account> user_account, ProcessRegistry& processes, int workers)
      : id(its_id),
        database(std::move(database_account)),
        user(std::move(user_account)),
        context{database->catalog.store, processes},
        pool(workers),
        shards_(workers) {}

  Shard& shard(int worker) {
    DCHECK(Loop::is_current(worker));
    return shards_[worker];
  }
  // The same, brought up to date with `config`.
  Shard& shard(int worker, const ConfigPtr& config);

  // The rest is for any thread.

  std::shared_ptr<const Defaults> defaults() const;  // null until a server has logged in
  void set_defaults(std::shared_ptr<const Defaults> defaults);

  Access access() const;
  void set_access(Access access);

  // Servers that connected before then have other defaults than a new one would.
  void outdate_servers(Time time) { outdated_at_ = time; }
  bool is_outdated(Time connected_at) const {
    return connected_at < outdated_at_.load(std::memory_order_relaxed);
  }

  LearntCredentials credentials() const;
  // Returns whether they are news.
  bool learn(const LearntCredentials& credentials);

  // While set, whoever wants a server is refused at once. One that lasts for ever stays.
  std::optional<Refusal> failure(Time now) const;
  void set_failure(Refusal failure, Time until);
  void clear_failure();

  const std::uint64_t id;
  const std::shared_ptr<Account> database;
  const std::shared_ptr<Account> user;
  SessionContext context;
  Pool pool;
  std::atomic<int> clients{0};
  std::atomic<int> observed{0};     // servers that the pooler is using for a moment
  std::atomic<bool> proven{false};  // it has had a server, so its database exists
  ControlOwned<ServerCounts> server_counts;
  ControlOwned<int> found_size;  // with pool_size = auto, once it has been looked for; or else 0

 private:
  std::vector<Shard> shards_;
  std::atomic<bool> failing_{false};
  std::atomic<Time> outdated_at_{Time()};
  mutable std::mutex mutex_;
  std::shared_ptr<const Defaults> defaults_;
  Access access_;
  LearntCredentials credentials_;
  Refusal failure_;
  Time failure_until_;
};

using RoutePtr = std::shared_ptr<Route>;

}  // namespace cistern
