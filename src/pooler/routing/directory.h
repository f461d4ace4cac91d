#pragma once

#include <map>

#include "pooler/routing/route.h"

namespace cistern {

// Finds routes and accounts by name, making them on first use. Thread-safe.
class Directory {
 public:
  explicit Directory(int workers)
      : workers_(workers), writes_(workers), console_(route(kConsoleDatabase, "pgbouncer")) {}

  RoutePtr route(std::string_view database, std::string_view user) {
    return find_or_make(database, user, 0).route;
  }
  // The same for a client. Null if it would be one more of too many routes for `*` that no server
  // has accepted.
  RoutePtr route_for_login(std::string_view database, std::string_view user, const Config& config);
  // For the control thread. `routes` does not list these.
  RoutePtr standby_route(const RoutePtr& home, const std::string& host);
  const RoutePtr& console() const { return console_; }
  std::shared_ptr<Account> database(std::string_view name);
  std::shared_ptr<Account> user(std::string_view name);
  std::shared_ptr<Account> find_database(std::string_view name) const;  // null if not in use

  std::vector<RoutePtr> routes() const;
  std::vector<RoutePtr> routes_of(std::string_view database) const;
  std::vector<std::shared_ptr<Account>> databases() const;
  std::vector<std::shared_ptr<Account>> users() const;

  // Those that max_client_conn counts, and the console's.
  std::atomic<int>& clients() { return clients_; }
  // Connections that have no route yet.
  std::atomic<int>& logging_in() { return logging_in_; }
  ProcessRegistry& processes() { return processes_; }

  // Rises with each command that may have changed who can log in anywhere, or with which defaults.
  std::uint64_t access_epoch() const { return access_epoch_; }
  void outdate_access() { ++access_epoch_; }

  // Rises before a client hears anything that could acknowledge a commit.
  std::uint64_t writes() const;
  void note_write(int worker) {
    std::atomic<std::uint64_t>& count = writes_[worker].count;
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  }
  // Clients that are still with the old process in a live upgrade, which that does not count.
  bool has_absent_clients() const { return absent_clients_ > 0; }
  void add_absent_clients(int change) { absent_clients_ += change; }

  // Forgets a route, unless more than `own_references` to it exist outside this directory.
  bool remove(const Route& route, long own_references);
  // Forgets the accounts that nothing uses and that no console command has marked.
  void prune();

 private:
  using Accounts = std::map<std::string, std::shared_ptr<Account>, std::less<>>;
  struct Found {
    RoutePtr route;
    bool new_database = false;
  };

  // Makes none while `most_unproven` routes have never had a server; 0 is unlimited.
  Found find_or_make(std::string_view database, std::string_view user, std::int64_t most_unproven);
  static const std::shared_ptr<Account>& account(Accounts& accounts, std::string_view name);

  struct alignas(64) Writes {
    std::atomic<std::uint64_t> count{0};
  };

  const int workers_;
  std::vector<Writes> writes_;  // by worker
  std::atomic<int> absent_clients_{0};
  ProcessRegistry processes_;
  std::atomic<int> clients_{0};
  std::atomic<int> logging_in_{0};
  std::atomic<std::uint64_t> access_epoch_{0};
  mutable std::mutex mutex_;
  // The keys borrow from the routes' accounts.
  std::map<std::pair<std::string_view, std::string_view>, RoutePtr> routes_;
  Accounts databases_;
  Accounts users_;
  std::uint64_t last_route_ = 0;
  const RoutePtr console_;
};

}  // namespace cistern
