#pragma once

#include <cstdint>
#include <expected>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// The first field of a startup packet, where it is not a protocol version.
constexpr std::uint32_t kCancelRequestCode = 80877102;
constexpr std::uint32_t kSslRequestCode = 80877103;
constexpr std::uint32_t kGssRequestCode = 80877104;

constexpr std::uint32_t kProtocol30 = 3 << 16;
constexpr std::uint32_t kProtocol32 = 3 << 16 | 2;

// PostgreSQL's own limit.
constexpr std::size_t kMaxStartupPacket = 10000;

enum class Replication : std::uint8_t { None, Physical, Logical };
std::string_view replication_name(Replication replication);

struct Startup {
  std::uint32_t protocol = kProtocol30;  // as asked for
  std::string user;
  std::string database;
  Replication replication = Replication::None;
  std::string options;
  Parameters parameters;  // all the others, with names as the client spelt them
  std::vector<std::string> protocol_extensions;
};

// `packet` starts after the length.
std::expected<Startup, Refusal> parse_startup(std::string_view packet);

// Writes NegotiateProtocolVersion if the client asked for more than 3.2 has.
void negotiate_protocol(const Startup& startup, Buffer& to_client);

// What to pass on to the server of a replication client, which has that server to itself. It names
// no user or database.
Parameters replication_parameters(const Startup& startup, std::span<const std::string> ignored);

// The settings that a client asks for, in `options` or as parameters, less the `ignored` ones.
// Without tracking, asking for one that cannot be followed is an error.
std::expected<Parameters, Refusal> startup_settings(const Startup& startup,
                                                    const SessionRules& rules,
                                                    std::span<const std::string> ignored);

}  // namespace cistern
