#include "pooler/routing/directory.h"

#include <algorithm>

#include "pooler/environment/environment.h"
#include "pooler/log/log.h"

namespace cistern {
namespace {

template <typename Map>
auto values_of(const Map& map) {
  std::vector<typename Map::mapped_type> values;
  values.reserve(map.size());
  for (const auto& entry : map) values.push_back(entry.second);
  return values;
}

}  // namespace

const std::shared_ptr<Account>& Directory::account(Accounts& accounts, std::string_view name) {
  const auto found = accounts.find(name);
  if (found != accounts.end()) return found->second;
  return accounts.emplace(name, std::make_shared<Account>(std::string(name))).first->second;
}

RoutePtr Directory::route_for_login(std::string_view database, std::string_view user,
                                    const Config& config) {
  if (config.databases.contains(database)) return route(database, user);
  Found found = find_or_make(database, user, login_limit(config.settings));
  if (found.new_database) log_info("registered new auto-database: {}", database);
  return std::move(found.route);
}

Directory::Found Directory::find_or_make(std::string_view database, std::string_view user,
                                         std::int64_t most_unproven) {
  const std::lock_guard lock(mutex_);
  if (const auto found = routes_.find({database, user}); found != routes_.end()) {
    return {found->second};
  }
  const auto unproven = [](const auto& entry) { return !entry.second->proven; };
  if (most_unproven > 0 && std::ssize(routes_) >= most_unproven &&
      std::ranges::count_if(routes_, unproven) >= most_unproven) {
    return {};
  }
  const bool new_database = !databases_.contains(database);
  auto made = std::make_shared<Route>(++last_route_, account(databases_, database),
                                      account(users_, user), processes_, workers_);
  routes_[{made->database->name, made->user->name}] = made;
  return {std::move(made), new_database};
}

RoutePtr Directory::standby_route(const RoutePtr& home, const std::string& host) {
  RoutePtr& route = (*home->standby_routes)[host];
  const std::lock_guard lock(mutex_);
  if (!route)
    route = std::make_shared<Route>(++last_route_, home->database, home->user, processes_, workers_,
                                    home, host);
  return route;
}

std::uint64_t Directory::writes() const {
  std::uint64_t sum = 0;
  for (const Writes& each : writes_) sum += each.count.load(std::memory_order_acquire);
  return sum;
}

std::shared_ptr<Account> Directory::database(std::string_view name) {
  const std::lock_guard lock(mutex_);
  return account(databases_, name);
}

std::shared_ptr<Account> Directory::user(std::string_view name) {
  const std::lock_guard lock(mutex_);
  return account(users_, name);
}

std::shared_ptr<Account> Directory::find_database(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = databases_.find(name);
  return found == databases_.end() ? nullptr : found->second;
}

std::vector<RoutePtr> Directory::routes() const {
  const std::lock_guard lock(mutex_);
  return values_of(routes_);
}

std::vector<RoutePtr> Directory::routes_of(std::string_view database) const {
  const std::lock_guard lock(mutex_);
  std::vector<RoutePtr> routes;
  for (auto each = routes_.lower_bound({database, ""});
       each != routes_.end() && each->first.first == database; ++each) {
    routes.push_back(each->second);
  }
  return routes;
}

std::vector<std::shared_ptr<Account>> Directory::databases() const {
  const std::lock_guard lock(mutex_);
  return values_of(databases_);
}

std::vector<std::shared_ptr<Account>> Directory::users() const {
  const std::lock_guard lock(mutex_);
  return values_of(users_);
}

bool Directory::remove(const Route& route, long own_references) {
  const std::lock_guard lock(mutex_);
  const auto found = routes_.find({route.database->name, route.user->name});
  if (found == routes_.end() || found->second.use_count() > own_references + 1) return false;
  routes_.erase(found);
  return true;
}

void Directory::prune() {
  const auto unused = [](const auto& entry) {
    return entry.second.use_count() == 1 && !*entry.second->paused && !entry.second->disabled;
  };
  const std::lock_guard lock(mutex_);
  std::erase_if(databases_, unused);
  std::erase_if(users_, unused);
}

}  // namespace cistern
