#pragma once

#include <cstddef>
#include <cstdint>
#include <expected>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/config/settings.h"
#include "pooler/wire/address.h"
#include "pooler/wire/time.h"

namespace cistern {

// Looks host names up in the hosts file and DNS, and caches the answers. Thread-safe. resolve() and
// refresh() block, so they belong on helper threads; the rest never wait for the network.
class Resolver {
 public:
  // An address that a name no longer has. Its port is 0: compare with Address::with_port(0).
  struct Removal {
    std::string host;
    Address address;
  };
  struct HostRow {  // SHOW DNS_HOSTS
    std::string hostname;
    std::int64_t ttl = 0;  // seconds
    std::string addrs;
  };
  struct ZoneRow {  // SHOW DNS_ZONES
    std::string zonename;
    std::uint32_t serial = 0;
    std::size_t count = 0;
  };
  struct Counts {  // SHOW LISTS
    std::size_t names = 0;
    std::size_t zones = 0;
    std::size_t queries = 0;
  };

  // `name_servers`, such as "127.0.0.1:5353", replaces those of resolv.conf.
  explicit Resolver(const Settings& settings, std::string name_servers = {});
  ~Resolver();

  // Takes resolv_conf and the dns_ settings.
  void configure(const Settings& settings);

  // Every address of `host`, at least one, starting one further along at each call. A numeric host
  // needs no lookup. Concurrent calls for one name share a lookup. While the name servers do not
  // answer, a name keeps its last addresses.
  std::expected<std::vector<Address>, std::string> resolve(std::string_view host,
                                                           std::uint16_t port, Time deadline);

  // Call about once a second. Checks zone serials, looks expired names up again, forgets those not
  // asked for in a day, and returns what has gone since the last call. Takes at most about 14 s;
  // while one call runs, others return nothing at once.
  std::vector<Removal> refresh();

  std::vector<HostRow> hosts() const;
  std::vector<ZoneRow> zones() const;
  Counts counts() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// "c-ares 1.18.1"
std::string dns_library_version();

}  // namespace cistern
