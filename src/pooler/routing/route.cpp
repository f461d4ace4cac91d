#include "pooler/routing/route.h"

#include "pooler/routing/read_choice.h"
#include "pooler/wire/hash.h"

namespace cistern {

Route::Shard& Route::shard(int worker, const ConfigPtr& config) {
  Shard& mine = shard(worker);
  if (mine.config == config) return mine;
  mine.config = config;
  const DatabaseConfig entry = config->find_database(database->name).value_or(DatabaseConfig{});
  mine.settings = resolve_pool_settings(*config, entry, user->name);
  mine.rules = config->session_rules(mine.settings, entry);
  mine.cluster = 0;
  for (std::size_t host = 0; host < entry.hosts.size(); ++host) {
    mine.cluster += stable_hash(entry.hosts[host], entry.port_of(host));
  }
  return mine;
}

std::shared_ptr<const Defaults> Route::defaults() const {
  const std::lock_guard lock(mutex_);
  return defaults_;
}

void Route::set_defaults(std::shared_ptr<const Defaults> defaults) {
  if (defaults) proven = true;
  const std::lock_guard lock(mutex_);
  likeness = defaults ? defaults->likeness() : 0;
  if (defaults) {
    access_ = defaults->access;
    reads_committed = defaults->reads_committed;
    serializable = defaults->serializable;
    has_usual_wal_pages = defaults->has_usual_wal_pages;
    read_route = route_named(defaults->read_route);
    read_consistency = consistency_named(defaults->read_consistency);
  }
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

void Route::refresh(std::shared_ptr<const Standbys>& held) const {
  if (held.get() == standbys_address_.load(std::memory_order_acquire)) return;
  const std::lock_guard lock(mutex_);
  held = standbys_;
}

void Route::set_standbys(Standbys standbys) {
  const std::lock_guard lock(mutex_);
  if (*standbys_ == standbys) return;
  standbys_ = std::make_shared<Standbys>(std::move(standbys));
  standbys_address_.store(standbys_.get(), std::memory_order_release);
}

LearntCredentials Route::credentials() const {
  if (const auto its_home = home.lock()) return its_home->credentials();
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
  return now < failure_until_ ? std::optional(failure_) : std::nullopt;
}

void Route::set_failure(Refusal failure, Time until) {
  const std::lock_guard lock(mutex_);
  if (failure_until_ == kNever) return;
  failing_ = true;
  failure_ = std::move(failure);
  failure_until_ = until;
}

void Route::clear_failure() {
  const std::lock_guard lock(mutex_);
  failing_ = failure_until_ == kNever;
}

}  // namespace cistern
