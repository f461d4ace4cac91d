#pragma once

#include <vector>

#include "pooler/environment/server_connection.h"
#include "pooler/pool/pool.h"
#include "pooler/routing/account.h"
#include "pooler/routing/congestion.h"
#include "pooler/routing/connection_counts.h"
#include "pooler/routing/read_counts.h"
#include "pooler/session/process_registry.h"

namespace cistern {

class Route;

// The standbys that may have a pool's reads at one moment.
struct Standbys {
  struct Member {
    std::shared_ptr<Route> route;
    std::shared_ptr<const std::atomic<int>> busy;  // its host's servers that are in use

    bool operator==(const Member&) const = default;
  };
  std::vector<Member> fit;
  std::uint32_t timeline = 0;  // the writer's, which they all follow; 0 if unknown

  bool operator==(const Standbys&) const = default;
};

// One database and user: its pool, and all else that its clients and servers share. With
// read_from=standbys, that is the home of a further route for each standby, which has only servers.
class Route : public std::enable_shared_from_this<Route> {
 public:
  // How far a standby had replayed by a moment, and which one it was.
  struct Replayed {
    std::uint64_t position = 0;
    Time known_at;
    Address address;
    std::uint64_t postmaster = 0;  // see Defaults
  };

  // One worker's own part.
  struct alignas(64) Shard {
    ConfigPtr config;  // what `settings` and `rules` were made from
    PoolSettings settings;
    SessionRules rules;
    Stats stats;
    std::uint64_t cluster = 0;  // see ProcessRegistry
    std::shared_ptr<const Knowledge> knowledge;
    ReadCounts reads;
    Congestion congestion;
    Replayed replayed;
    bool behind = false;  // a standby's: it did not catch up when it was last waited for
    // The last login's settings and what they made of `defaults`, for the next one like it.
    struct {
      std::shared_ptr<const Defaults> defaults;
      Parameters settings;
      std::shared_ptr<const Parameters> reported;
    } last_login;
  };

  Route(std::uint64_t its_id, std::shared_ptr<Account> database_account,
        std::shared_ptr<Account> user_account, ProcessRegistry& processes, int workers,
        const std::shared_ptr<Route>& its_home = nullptr, std::string its_standby = {})
      : id(its_id),
        home_id(its_home ? its_home->id : its_id),
        home(its_home),
        standby(std::move(its_standby)),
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

  // Brings `held` up to date, which takes a lock only if they have changed.
  void refresh(std::shared_ptr<const Standbys>& held) const;
  void set_standbys(Standbys standbys);

  const std::uint64_t id;
  const std::uint64_t home_id;  // its own, unless it is a standby's
  const std::weak_ptr<Route> home;
  const std::string standby;  // host:port, or empty
  const std::shared_ptr<Account> database;
  const std::shared_ptr<Account> user;
  SessionContext context;
  Pool pool;
  std::atomic<int> clients{0};
  std::atomic<int> tls_clients{0};  // among those
  std::atomic<int> observed{0};     // servers that the pooler is using for a moment
  std::atomic<bool> has_servers{false};
  // Its servers are outdated or gone, and it should open a new one without waiting for a request.
  std::atomic<bool> wants_successor{false};
  std::atomic<int> slots{0};        // on a standby: its read-only transactions
  std::atomic<bool> proven{false};  // it has had a server, so its database exists
  // A standby's: it is unfit or stays behind, and reads there may be waiting for a lock.
  std::atomic<bool> strands_reads{false};
  // Of its present defaults, as in Defaults. The first is 0 while it has none.
  std::atomic<std::uint64_t> likeness{0};
  std::atomic<bool> reads_committed{false};
  std::atomic<bool> serializable{false};
  std::atomic<bool> has_usual_wal_pages{false};
  std::atomic<std::optional<ReadRoute>> read_route;
  std::atomic<std::optional<ReadConsistency>> read_consistency;
  ControlOwned<std::map<std::string, std::shared_ptr<Route>>> standby_routes;
  ControlOwned<ServerCounts> server_counts;
  ControlOwned<int> found_size;  // with pool_size = auto, once it has been looked for; or else 0

 private:
  std::vector<Shard> shards_;
  std::atomic<bool> failing_{false};
  std::atomic<Time> outdated_at_{Time()};
  mutable std::mutex mutex_;
  std::shared_ptr<const Defaults> defaults_;
  std::shared_ptr<const Standbys> standbys_ = std::make_shared<Standbys>();
  std::atomic<const Standbys*> standbys_address_{standbys_.get()};
  Access access_;
  LearntCredentials credentials_;
  Refusal failure_;
  Time failure_until_;
};

using RoutePtr = std::shared_ptr<Route>;

}  // namespace cistern
