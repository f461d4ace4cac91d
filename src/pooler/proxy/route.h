#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pooler/auth/scram_keys.h"
#include "pooler/catalog/watch.h"
#include "pooler/pool/pool.h"
#include "pooler/pool/quota.h"
#include "pooler/proxy/connection_counts.h"
#include "pooler/proxy/runtime.h"
#include "pooler/session/process_registry.h"

namespace cistern {

class ChannelListener;

// What is known of a database's code, and how that is kept up to date.
class DatabaseCatalog {
 public:
  KnowledgeStore store;
  std::atomic<bool> has_reader{false};
  CatalogWatch watch{store};  // that CatalogReader's alone

  CatalogWatch::Status status() const {
    const std::lock_guard lock(mutex_);
    return status_;
  }
  void set_status(const CatalogWatch::Status& status) {
    const std::lock_guard lock(mutex_);
    status_ = status;
  }

 private:
  mutable std::mutex mutex_;
  CatalogWatch::Status status_;
};

// A database or a user: what its limits are counted in.
struct Account {
  explicit Account(std::string account_name) : name(std::move(account_name)) {}

  const std::string name;
  std::atomic<int> clients{0};
  std::atomic<bool> disabled{false};  // databases only
  bool paused = false;                // databases only; the control thread's, like `servers`
  Quota servers;
  // Databases only; the first worker's. One that the database's pools may share.
  std::weak_ptr<ChannelListener> listener;
  DatabaseCatalog catalog;  // databases only
};

// A client's place in an Account's count.
class Seat {
 public:
  Seat() = default;
  // Empty if the account has `limit` clients already; 0 is unlimited.
  Seat(std::shared_ptr<Account> account, int limit);
  Seat(Seat&&) noexcept = default;
  Seat& operator=(Seat&& other) noexcept {
    account_.swap(other.account_);
    return *this;
  }
  ~Seat() {
    if (account_) --account_->clients;
  }

  explicit operator bool() const { return account_ != nullptr; }
  const Account* operator->() const { return account_.get(); }

 private:
  std::shared_ptr<Account> account_;
};

// What PostgreSQL would have made of a pool's login, when it was last asked.
struct Access {
  bool checkable = false;
  Time asked_at;
  std::uint64_t epoch = 0;  // see Directory::access_epoch
  std::optional<Refusal> denial;
};

// What a new server connection is like, which is what a client is told at login.
struct Defaults {
  Parameters reported;
  Parameters settings;  // what connect_query and login triggers have set
  Baseline baseline;
  Parameters defined;             // custom settings that the role or the database has defaults for
  std::uint64_t fingerprint = 0;  // of all their defaults
  bool has_plpgsql = false;
  bool by_password = false;
  Access access;  // as of the login
};

// What clients have proved about a user, for logging in to the server as that user.
struct LearntCredentials {
  std::string secret;  // from auth_query, PAM or LDAP
  std::optional<ScramKeys> keys;
};

// One database and user: its pool, and all else that its clients and servers share.
class Route : public std::enable_shared_from_this<Route> {
 public:
  // One worker's own part.
  struct alignas(64) Lane {
    std::shared_ptr<const Runtime> runtime;  // what `settings` and `rules` were made from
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

  Route(std::shared_ptr<Account> database_account, std::shared_ptr<Account> user_account,
        ProcessRegistry& processes, int workers)
      : database(std::move(database_account)),
        user(std::move(user_account)),
        context{database->catalog.store, processes},
        pool(workers),
        lanes_(workers) {}

  // For that worker alone.
  Lane& lane(int worker) { return lanes_[worker]; }
  Lane& refresh_lane(int worker, const std::shared_ptr<const Runtime>& runtime);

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

  // While set, whoever wants a server is refused at once.
  std::optional<Refusal> failure(Time now) const;
  void set_failure(std::optional<Refusal> failure, Time until);

  const std::shared_ptr<Account> database;
  const std::shared_ptr<Account> user;
  PoolContext context;
  Pool pool;
  std::atomic<int> clients{0};
  std::atomic<int> observed{0};     // servers that the pooler is using for a moment
  std::atomic<bool> proven{false};  // it has had a server, so its database exists
  ServerCounts server_counts;       // the control thread's
  // The first worker's. It exists while any client listens, and may be another route's.
  std::shared_ptr<ChannelListener> listener;

 private:
  std::vector<Lane> lanes_;
  std::atomic<bool> failing_{false};
  std::atomic<Time> outdated_at_{Time()};
  mutable std::mutex mutex_;
  std::shared_ptr<const Defaults> defaults_;
  Access access_;
  LearntCredentials credentials_;
  std::optional<Refusal> failure_;
  Time failure_until_;
};

}  // namespace cistern
