#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pooler/auth/scram_keys.h"
#include "pooler/pool/pool.h"
#include "pooler/pool/quota.h"
#include "pooler/proxy/connection_counts.h"
#include "pooler/proxy/runtime.h"

namespace cistern {

class ChannelListener;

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

// What a new server connection is like, which is what a client is told at login.
struct Defaults {
  Parameters reported;
  Parameters settings;  // what connect_query has set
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
    // The last login's settings and what they made of `defaults`, for the next one like it.
    struct {
      std::shared_ptr<const Defaults> defaults;
      Parameters settings;
      std::shared_ptr<const Parameters> reported;
    } last_login;
  };

  Route(std::shared_ptr<Account> database_account, std::shared_ptr<Account> user_account,
        int workers)
      : database(std::move(database_account)),
        user(std::move(user_account)),
        pool(workers),
        lanes_(workers) {}

  // For that worker alone.
  Lane& lane(int worker) { return lanes_[worker]; }
  Lane& refresh_lane(int worker, const std::shared_ptr<const Runtime>& runtime);

  // The rest is for any thread.
  std::shared_ptr<const Defaults> defaults() const;  // null until a server has logged in
  void set_defaults(std::shared_ptr<const Defaults> defaults);

  LearntCredentials credentials() const;
  // Returns whether they are news.
  bool learn(const LearntCredentials& credentials);

  // While set, whoever wants a server is refused at once.
  std::optional<Refusal> failure(Time now) const;
  void set_failure(std::optional<Refusal> failure, Time until);

  const std::shared_ptr<Account> database;
  const std::shared_ptr<Account> user;
  Pool pool;
  std::atomic<int> clients{0};
  std::atomic<bool> proven{false};  // it has had a server, so its database exists
  ServerCounts server_counts;       // the control thread's
  // The first worker's. It exists while any client listens, and may be another route's.
  std::shared_ptr<ChannelListener> listener;

 private:
  std::vector<Lane> lanes_;
  std::atomic<bool> failing_{false};
  mutable std::mutex mutex_;
  std::shared_ptr<const Defaults> defaults_;
  LearntCredentials credentials_;
  std::optional<Refusal> failure_;
  Time failure_until_;
};

}  // namespace cistern
