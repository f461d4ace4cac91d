#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "pooler/session/pins.h"
#include "pooler/session/startup.h"
#include "pooler/wire/address.h"

// Copies of the pooler's state, for the console to show.

namespace cistern {

struct PinInfo {
  Pin reason;
  Pins::Cause cause;
};

// A client or a server.
struct ConnectionInfo {
  std::uint64_t id = 0;
  bool is_server = false;
  int fd = -1;
  std::string user;
  std::string database;
  std::uint64_t route = 0;  // its id, or 0 for a client that has none yet
  Replication replication = Replication::None;
  std::string_view state;  // in PgBouncer's words
  Address address;
  Address local;
  Time connect_time;
  Time request_time;
  Duration wait{};
  bool close_needed = false;
  std::uint64_t link = 0;  // the id of the other side
  std::uint32_t remote_pid = 0;
  std::string tls;
  std::string application_name;
  std::size_t prepared_statements = 0;
  std::size_t unread_bytes = 0;
  std::size_t unsent_bytes = 0;
  bool cancelling = false;
  std::vector<PinInfo> pins;
  std::uint32_t server_pid = 0;  // of a client's server
};

}  // namespace cistern
