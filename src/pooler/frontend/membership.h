#pragma once

#include "pooler/routing/directory.h"
#include "pooler/session/startup.h"

namespace cistern {

enum class ConsoleRole : std::uint8_t {
  None,
  ByName,
  Owner,  // it came by Unix socket from the process's own user, as "pgbouncer"
};

// Where a client belongs, and its share in each limit on clients, until it leaves.
class Membership {
 public:
  // Counts it as logging in, until it joins a route.
  void begin_login(Directory& directory) { in_route_ = {directory.logging_in(), 0}; }
  // These count the client in, or return false at the limit; 0 is unlimited.
  bool join_process(Directory& directory, int limit);
  void join_route(RoutePtr route, bool has_tls);
  // To another user's route of the same database.
  void change_route(RoutePtr route);
  bool join_database(int limit);
  bool join_user(std::shared_ptr<Account> user, int limit);
  void leave() {
    in_process_ = {}, in_route_ = {}, with_tls_ = {}, in_database_ = {}, in_user_ = {};
  }

  // Null until it has joined them. The user is who logged in, which the route's may not be.
  const RoutePtr& route() const { return route_; }
  const std::shared_ptr<Account>& user() const { return user_; }

 private:
  RoutePtr route_;
  std::shared_ptr<Account> user_;
  ClientSlot in_process_;
  ClientSlot in_route_;
  ClientSlot with_tls_;
  ClientSlot in_database_;
  ClientSlot in_user_;

 public:
  Replication replication = Replication::None;
  ConsoleRole console = ConsoleRole::None;
};

}  // namespace cistern
