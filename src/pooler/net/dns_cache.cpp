#include "pooler/net/dns_cache.h"

#include <algorithm>

namespace cistern {
namespace {

// Open connections rely on a name being watched, and may be far older than the last request for it.
constexpr std::chrono::hours kForgetAfter{24};

std::string zone_of(const std::string& name) {
  const std::size_t dot = name.find('.');
  return dot == std::string::npos ? "" : name.substr(dot + 1);
}

}  // namespace

void DnsCache::configure(const Settings& settings) {
  max_ttl_ = settings.dns_max_ttl;
  nxdomain_ttl_ = settings.dns_nxdomain_ttl;
  zone_period_ = settings.dns_zone_check_period;
}

Time DnsCache::expiry_of(const Name& name) const {
  if (!name.answered) return Time::min();
  return *name.answered + (name.failed ? nxdomain_ttl_ : max_ttl_);
}

DnsCache::Next DnsCache::ask(const std::string& name, Time now) {
  Name& entry = names_[name];
  entry.asked = now;
  if (now < expiry_of(entry)) return Next::Answer;
  if (!std::exchange(entry.looking_up, true)) return Next::LookUp;
  return has_addresses(name) ? Next::Answer : Next::Wait;
}

bool DnsCache::has_addresses(const std::string& name) const {
  const Name& entry = names_.at(name);
  return entry.error.empty() && !entry.addresses.empty();
}

DnsCache::Addresses DnsCache::take(const std::string& name) {
  Name& entry = names_.at(name);
  if (!has_addresses(name)) return std::unexpected(entry.error);
  std::vector<Address> addresses = entry.addresses;
  std::ranges::rotate(addresses, addresses.begin() + entry.turn++ % addresses.size());
  return addresses;
}

std::vector<std::string> DnsCache::claim_expired(Time now) {
  std::erase_if(names_, [&](const auto& item) {
    const Name& entry = item.second;
    if (entry.looking_up) return false;
    return now - entry.asked > kForgetAfter || (entry.addresses.empty() && now >= expiry_of(entry));
  });
  std::vector<std::string> expired;
  for (auto& [name, entry] : names_) {
    if (now >= expiry_of(entry) && !std::exchange(entry.looking_up, true)) expired.push_back(name);
  }
  return expired;
}

void DnsCache::record(const std::string& name, const DnsAnswer& answer, Time now) {
  using Kind = DnsAnswer::Kind;
  Name& entry = names_.at(name);
  entry.looking_up = false;
  entry.failed = answer.kind != Kind::Found;
  entry.answered = now;
  if (answer.kind == Kind::Found) {
    entry.error.clear();
    replace_addresses(name, entry, answer.addresses);
  } else if (answer.kind == Kind::NoSuchName || entry.addresses.empty()) {
    entry.error = answer.error;
    // One caller's short deadline must not fail the others.
    if (answer.kind == Kind::Late) entry.answered.reset();
  }
}

void DnsCache::replace_addresses(const std::string& host, Name& name, std::vector<Address> found) {
  std::vector<Address> gone;
  std::vector<Address> of_missing_family;
  for (const Address& old : name.addresses) {
    if (std::ranges::count(found, old) > 0) continue;
    const bool family_found = std::ranges::count(found, old.family(), &Address::family) > 0;
    (family_found || name.family_missed ? gone : of_missing_family).push_back(old);
  }
  // c-ares reports success when one of its A and AAAA queries fails, so a whole family counts as
  // gone only when two answers in a row lack it.
  name.family_missed = !of_missing_family.empty();
  found.insert(found.end(), of_missing_family.begin(), of_missing_family.end());
  name.addresses = std::move(found);

  std::erase_if(removals_, [&](const Resolver::Removal& removal) {
    return removal.host == host && std::ranges::count(name.addresses, removal.address) > 0;
  });
  for (const Address& address : gone) removals_.push_back({host, address});
}

std::map<std::string, std::size_t> DnsCache::zone_sizes() const {
  std::map<std::string, std::size_t> sizes;
  if (zone_period_ == Duration::zero()) return sizes;
  for (const auto& item : names_) {
    if (const std::string zone = zone_of(item.first); !zone.empty()) ++sizes[zone];
  }
  return sizes;
}

std::vector<std::string> DnsCache::claim_zones(Time now) {
  if (zones_checked_ && now - *zones_checked_ < zone_period_) return {};
  zones_checked_ = now;
  const std::map<std::string, std::size_t> sizes = zone_sizes();
  std::erase_if(serials_, [&](const auto& item) { return !sizes.contains(item.first); });
  std::vector<std::string> zones;
  zones.reserve(sizes.size());
  for (const auto& item : sizes) zones.push_back(item.first);
  return zones;
}

// A first serial counts as new: the zone may have changed since its names were looked up.
void DnsCache::record_serial(const std::string& zone, std::uint32_t serial) {
  const auto [known, first] = serials_.try_emplace(zone, serial);
  if (!first && std::exchange(known->second, serial) == serial) return;
  for (auto& [name, entry] : names_) {
    if (zone_of(name) == zone) entry.answered.reset();
  }
}

std::vector<Resolver::HostRow> DnsCache::hosts(Time now) const {
  std::vector<Resolver::HostRow> rows;
  for (const auto& [name, entry] : names_) {
    const Duration left = elapsed(now, expiry_of(entry));
    Resolver::HostRow& row = rows.emplace_back(
        Resolver::HostRow{name, std::chrono::floor<std::chrono::seconds>(left).count()});
    if (!entry.error.empty()) continue;
    for (const Address& address : entry.addresses) {
      if (!row.addrs.empty()) row.addrs += ',';
      row.addrs += address.text();
    }
  }
  return rows;
}

std::vector<Resolver::ZoneRow> DnsCache::zones() const {
  std::vector<Resolver::ZoneRow> rows;
  for (const auto& [zone, size] : zone_sizes()) {
    const auto serial = serials_.find(zone);
    rows.push_back({zone, serial != serials_.end() ? serial->second : 0, size});
  }
  return rows;
}

Resolver::Counts DnsCache::counts() const {
  const std::size_t queries =
      std::ranges::count_if(names_, [](const auto& item) { return item.second.looking_up; });
  return {names_.size(), zone_sizes().size(), queries};
}

}  // namespace cistern
