#pragma once

#include <map>

#include "pooler/proxy/route.h"

namespace cistern {

// Finds routes and accounts by name, making them on first use. Thread-safe.
class Directory {
 public:
  explicit Directory(int workers) : workers_(workers) {}

  struct Found {
    std::shared_ptr<Route> route;
    bool new_database = false;
  };
  // Makes none while `most_unproven` routes have never had a server; 0 is unlimited.
  Found route(std::string_view database, std::string_view user, std::int64_t most_unproven = 0);
  std::shared_ptr<Account> database(std::string_view name);
  std::shared_ptr<Account> user(std::string_view name);
  std::shared_ptr<Account> find_database(std::string_view name) const;  // null if not in use

  std::vector<std::shared_ptr<Route>> routes() const;
  std::vector<std::shared_ptr<Account>> databases() const;
  std::vector<std::shared_ptr<Account>> users() const;

  ProcessRegistry& processes() { return processes_; }

  // Rises with each command that may have changed who can log in anywhere, or with which defaults.
  std::uint64_t access_epoch() const { return access_epoch_; }
  void outdate_access() { ++access_epoch_; }

  // Forgets a route, unless more than `own_references` to it exist outside this directory.
  bool remove(const Route& route, long own_references);
  // Forgets the accounts that nothing uses and that no console command has marked.
  void prune();

 private:
  using Accounts = std::map<std::string, std::shared_ptr<Account>, std::less<>>;
  static const std::shared_ptr<Account>& account(Accounts& accounts, std::string_view name);

  const int workers_;
  ProcessRegistry processes_;
  std::atomic<std::uint64_t> access_epoch_{0};
  mutable std::mutex mutex_;
  // The keys borrow from the routes' accounts.
  std::map<std::pair<std::string_view, std::string_view>, std::shared_ptr<Route>> routes_;
  Accounts databases_;
  Accounts users_;
};

}  // namespace cistern
