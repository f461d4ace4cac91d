#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pooler/net/dns_query.h"
#include "pooler/net/resolver.h"

namespace cistern {

// What the resolver remembers, and its rules for forgetting. It has no lock, I/O or clock.
class DnsCache {
 public:
  using Addresses = std::expected<std::vector<Address>, std::string>;

  enum class Next : std::uint8_t {
    Answer,  // call take()
    Wait,    // for another caller's lookup
    LookUp,  // and then call record()
  };

  void configure(const Settings& settings);

  // What a caller who wants `name` must do.
  Next ask(const std::string& name, Time now);
  bool has_addresses(const std::string& name) const;

  // The addresses, rotated by one more than last time.
  Addresses take(const std::string& name);

  // Forgets unused names and returns the expired ones. The caller must record() each.
  std::vector<std::string> claim_expired(Time now);
  void record(const std::string& name, const DnsAnswer& answer, Time now);

  // The zones to check, if it is time. A new serial expires the zone's names.
  std::vector<std::string> claim_zones(Time now);
  void record_serial(const std::string& zone, std::uint32_t serial);

  std::vector<Resolver::Removal> take_removals() { return std::exchange(removals_, {}); }

  std::vector<Resolver::HostRow> hosts(Time now) const;
  std::vector<Resolver::ZoneRow> zones() const;
  Resolver::Counts counts() const;

 private:
  struct Name {
    std::vector<Address> addresses;  // from the last good answer
    std::string error;               // if not empty, given in place of the addresses
    std::optional<Time> answered;    // nothing when a lookup is due whatever the time
    Time asked;
    std::size_t turn = 0;
    bool failed = false;  // the last lookup
    bool looking_up = false;
    bool family_missed = false;
  };

  Time expiry_of(const Name& name) const;
  void replace_addresses(const std::string& host, Name& name, std::vector<Address> found);
  std::map<std::string, std::size_t> zone_sizes() const;

  Duration max_ttl_{};
  Duration nxdomain_ttl_{};
  Duration zone_period_{};
  std::map<std::string, Name> names_;
  std::map<std::string, std::uint32_t> serials_;
  std::optional<Time> zones_checked_;
  std::vector<Resolver::Removal> removals_;
};

}  // namespace cistern
