#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "pooler/wire/address.h"
#include "pooler/wire/time.h"

// Blocking lookups through c-ares, with no cache. Each call reads resolv.conf afresh, asks all its
// questions at once, and answers them in order.

namespace cistern {

struct DnsSource {
  std::string resolv_conf;   // empty for the system's
  std::string name_servers;  // empty for those of resolv.conf
};

struct DnsAnswer {
  enum class Kind : std::uint8_t {
    Found,
    NoSuchName,
    Failed,  // the name servers could not say
    Late,    // the caller's deadline passed
  };

  Kind kind = Kind::Late;
  std::vector<Address> addresses;  // distinct, with port 0, IPv4 first
  std::string error = "timed out";
};

std::vector<DnsAnswer> query_hosts(const DnsSource& source, std::span<const std::string> names,
                                   Time deadline);

std::vector<std::optional<std::uint32_t>> query_serials(const DnsSource& source,
                                                        std::span<const std::string> zones,
                                                        Time deadline);

}  // namespace cistern
