#pragma once

#include <functional>

#include "pooler/backend/lease.h"

// A pooled server logged in a while ago, so it does not show what PostgreSQL would make of a login
// now. A check asks the catalog: whether the role may still log in, and with the same defaults.

namespace cistern {

class Worker;

// One simple Query, and what its row says.
std::string access_sql(std::string_view user);
struct AccessRow {
  static std::optional<AccessRow> find(std::string_view replies);

  std::string obstacle;  // empty if there is none
  std::string defaults;  // each name=value on a line
  bool has_plpgsql = false;
  std::string login_triggers;  // their functions, each on a line
  // Which role has the name, whether it is a superuser, and which roles it may take. A session
  // keeps what it got by those at its login.
  std::string identity;

  std::uint64_t fingerprint() const;
  bool expired() const { return obstacle == "expired"; }
};

// Whether a client that arrived at `arrival` needs a check before it may use the route's servers.
bool needs_access_check(const Worker& worker, const Route& route, Time arrival);

// Why the last check keeps a client out, if it does. It came `by_password` if Cistern took a
// password from it for the route's own role.
std::optional<Refusal> denial_of_client(const Route& route, bool by_password);

// Checks on the leased server, which it then releases, and records the outcome in the server's
// route. If the defaults have changed, the route forgets its own, and its servers are replaced.
void check_access(Lease lease, Task done);

}  // namespace cistern
