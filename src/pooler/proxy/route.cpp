#include "pooler/proxy/route.h"

#include "pooler/wire/hash.h"

namespace cistern {

Seat::Seat(std::shared_ptr<Account> account, int limit) {
  int taken = account->clients;
  do {
    if (limit > 0 && taken >= limit) return;
  } while (!account->clients.compare_exchange_weak(taken, taken + 1));
  account_ = std::move(account);
}

Route::Lane& Route::refresh_lane(int worker, const std::shared_ptr<const Runtime>& runtime) {
  Lane& lane = lanes_[worker];
  if (lane.runtime == runtime) return lane;
  lane.runtime = runtime;
  const DatabaseConfig entry =
      runtime->config.find_database(database->name).value_or(DatabaseConfig{});
  lane.settings = resolve_pool_settings(runtime->config, entry, user->name);
  lane.rules = runtime->session_rules(lane.settings, entry);
  lane.cluster = 0;
  for (std::size_t host = 0; host < entry.hosts.size(); ++host) {
    lane.cluster += stable_hash(entry.hosts[host], entry.port_of(host));
  }
  return lane;
}

std::shared_ptr<const Defaults> Route::defaults() const {
  const std::lock_guard lock(mutex_);
  return defaults_;
}

void Route::set_defaults(std::shared_ptr<const Defaults> defaults) {
  if (defaults) proven = true;
  const std::lock_guard lock(mutex_);
  if (defaults) access_ = defaults->access;
  defaults_.swap(defaults);
}

Access Route::access() const {
  const std::lock_guard lock(mutex_);
  return access_;
}

void Route::set_access(Access access) {
  const std::lock_guard lock(mutex_);
  if (access.asked_at >= access_.asked_at) access_ = std::move(access);
}

LearntCredentials Route::credentials() const {
  const std::lock_guard lock(mutex_);
  return credentials_;
}

bool Route::learn(const LearntCredentials& credentials) {
  const std::lock_guard lock(mutex_);
  bool news = false;
  if (!credentials.secret.empty() && credentials.secret != credentials_.secret) {
    credentials_.secret = credentials.secret;
    news = true;
  }
  if (credentials.keys &&
      (!credentials_.keys || !credentials_.keys->satisfies(credentials.keys->verifier()))) {
    credentials_.keys = credentials.keys;
    news = true;
  }
  return news;
}

std::optional<Refusal> Route::failure(Time now) const {
  if (!failing_.load(std::memory_order_relaxed)) return std::nullopt;
  const std::lock_guard lock(mutex_);
  return now < failure_until_ ? failure_ : std::nullopt;
}

void Route::set_failure(std::optional<Refusal> failure, Time until) {
  const std::lock_guard lock(mutex_);
  failing_ = failure.has_value();
  failure_ = std::move(failure);
  failure_until_ = until;
}

}  // namespace cistern
