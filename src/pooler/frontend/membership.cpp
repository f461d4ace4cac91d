#include "pooler/frontend/membership.h"

namespace cistern {

bool Membership::join_process(Directory& directory, int limit) {
  in_process_ = {directory.clients(), limit};
  return static_cast<bool>(in_process_);
}

void Membership::join_route(RoutePtr route, bool has_tls) {
  CHECK(!route_);
  route_ = std::move(route);
  in_route_ = {route_->clients, 0};
  if (has_tls) with_tls_ = {route_->tls_clients, 0};
}

void Membership::change_route(RoutePtr route) {
  CHECK(route->database == route_->database);
  in_route_ = {route->clients, 0};
  if (with_tls_) with_tls_ = {route->tls_clients, 0};
  route_ = std::move(route);
}

bool Membership::join_database(int limit) {
  in_database_ = {route_->database->clients, limit};
  return static_cast<bool>(in_database_);
}

bool Membership::join_user(std::shared_ptr<Account> user, int limit) {
  in_user_ = {user->clients, limit};
  if (in_user_) user_ = std::move(user);
  return static_cast<bool>(in_user_);
}

}  // namespace cistern
