#include "pooler/net/resolver.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <condition_variable>
#include <cstring>
#include <mutex>

#include "pooler/log/log.h"
#include "pooler/net/dns_cache.h"

namespace cistern {
namespace {

// Long enough for c-ares to give up on one name server (5 s) and hear from the next.
constexpr std::chrono::seconds kBackgroundLookupLimit{7};

}  // namespace

struct Resolver::State {
  // Both let go of `lock` while they wait for the network.
  void look_up(std::unique_lock<std::mutex>& lock, const std::vector<std::string>& names,
               Time deadline);
  void check_zones(std::unique_lock<std::mutex>& lock);

  std::mutex mutex;
  std::condition_variable answered;
  DnsSource source;
  DnsCache cache;
  bool refreshing = false;
};

void Resolver::State::look_up(std::unique_lock<std::mutex>& lock,
                              const std::vector<std::string>& names, Time deadline) {
  const DnsSource asked = source;
  lock.unlock();
  const std::vector<DnsAnswer> answers = query_hosts(asked, names, deadline);
  lock.lock();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (answers[i].kind != DnsAnswer::Kind::Found) {
      log_warning("DNS lookup failed: {}: {}", names[i], answers[i].error);
    }
    cache.record(names[i], answers[i], Clock::now());
  }
  answered.notify_all();
}

void Resolver::State::check_zones(std::unique_lock<std::mutex>& lock) {
  const std::vector<std::string> zones = cache.claim_zones(Clock::now());
  const DnsSource asked = source;
  lock.unlock();
  const auto serials = query_serials(asked, zones, Clock::now() + kBackgroundLookupLimit);
  lock.lock();
  for (std::size_t i = 0; i < zones.size(); ++i) {
    if (serials[i]) cache.record_serial(zones[i], *serials[i]);
  }
}

Resolver::Resolver(const Settings& settings, std::string name_servers)
    : state_(std::make_unique<State>()) {
  state_->source.name_servers = std::move(name_servers);
  configure(settings);
}

Resolver::~Resolver() = default;

void Resolver::configure(const Settings& settings) {
  // c-ares would fall back to its defaults without a word.
  if (!settings.resolv_conf.empty() && access(settings.resolv_conf.c_str(), R_OK) != 0) {
    log_warning("cannot read resolv_conf {}: {}", settings.resolv_conf, std::strerror(errno));
  }
  const std::lock_guard lock(state_->mutex);
  state_->source.resolv_conf = settings.resolv_conf;
  state_->cache.configure(settings);
}

std::expected<std::vector<Address>, std::string> Resolver::resolve(std::string_view host,
                                                                   std::uint16_t port,
                                                                   Time deadline) {
  if (const std::optional<Address> numeric = Address::parse(host, port)) {
    return std::vector{*numeric};
  }
  const std::string name(host);
  DnsCache& cache = state_->cache;
  std::unique_lock lock(state_->mutex);

  DnsCache::Next next{};
  const bool in_time = state_->answered.wait_until(lock, deadline, [&] {
    next = cache.ask(name, Clock::now());
    return next != DnsCache::Next::Wait;
  });
  if (!in_time) return std::unexpected("timed out");

  if (next == DnsCache::Next::LookUp) {
    // With old addresses to fall back on, leave the caller time to connect to them.
    if (const Time now = Clock::now(); cache.has_addresses(name)) {
      deadline = now + std::min<Clock::duration>((deadline - now) / 2, kBackgroundLookupLimit);
    }
    state_->look_up(lock, {name}, deadline);
  }
  DnsCache::Addresses addresses = cache.take(name);
  if (addresses) {
    for (Address& address : *addresses) address = address.with_port(port);
  }
  return addresses;
}

std::vector<Resolver::Removal> Resolver::refresh() {
  std::unique_lock lock(state_->mutex);
  if (std::exchange(state_->refreshing, true)) return {};
  state_->check_zones(lock);
  const Time now = Clock::now();
  state_->look_up(lock, state_->cache.claim_expired(now), now + kBackgroundLookupLimit);
  state_->refreshing = false;
  return state_->cache.take_removals();
}

std::vector<Resolver::HostRow> Resolver::hosts() const {
  const std::lock_guard lock(state_->mutex);
  return state_->cache.hosts(Clock::now());
}

std::vector<Resolver::ZoneRow> Resolver::zones() const {
  const std::lock_guard lock(state_->mutex);
  return state_->cache.zones();
}

Resolver::Counts Resolver::counts() const {
  const std::lock_guard lock(state_->mutex);
  return state_->cache.counts();
}

}  // namespace cistern
