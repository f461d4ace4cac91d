#include "pooler/backend/access.h"

#include <fmt/core.h>

#include "pooler/backend/internal_query.h"
#include "pooler/log/log.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// A change made elsewhere goes unnoticed for at most this long.
constexpr auto kAccessGoodFor = std::chrono::seconds(1);

Refusal expired_password(const Route& route) {
  return {"28P01", fmt::format("password authentication failed for user \"{}\"", route.user->name)};
}

// As PostgreSQL words them. VALID UNTIL applies only to a password.
std::optional<Refusal> denial_for(std::string_view obstacle, const Route& route,
                                  const Defaults& login) {
  const std::string& user = route.user->name;
  const std::string& database = route.database->name;
  if (obstacle == "gone") return Refusal{"28000", fmt::format("role \"{}\" does not exist", user)};
  if (obstacle == "nologin") {
    return Refusal{"28000", fmt::format("role \"{}\" is not permitted to log in", user)};
  }
  if (obstacle == "closed") {
    return Refusal{"55000",
                   fmt::format("database \"{}\" is not currently accepting connections", database)};
  }
  if (obstacle == "connect") {
    return Refusal{"42501", fmt::format("permission denied for database \"{}\"", database)};
  }
  if (obstacle == "role limit") {
    return Refusal{"53300", fmt::format("too many connections for role \"{}\"", user)};
  }
  if (obstacle == "database limit") {
    return Refusal{"53300", fmt::format("too many connections for database \"{}\"", database)};
  }
  if (obstacle != "expired" || !login.by_password) return std::nullopt;
  return expired_password(route);
}

}  // namespace

std::string access_sql(std::string_view user) {
  return fmt::format(
      "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;"
      " SET LOCAL client_encoding = 'SQL_ASCII'; SET LOCAL search_path = pg_catalog, pg_temp;"
      " SELECT CASE WHEN r.oid IS NULL THEN 'gone' WHEN NOT rolcanlogin THEN 'nologin'"
      " WHEN NOT datallowconn THEN 'closed'"
      " WHEN NOT has_database_privilege(r.oid, d.oid, 'CONNECT') THEN 'connect'"
      " WHEN rolconnlimit = 0 AND NOT rolsuper THEN 'role limit'"
      " WHEN datconnlimit = 0 AND NOT rolsuper THEN 'database limit'"
      " WHEN rolvaliduntil < now() THEN 'expired' END,"
      " (SELECT string_agg(array_to_string(setconfig, chr(10)), chr(10) ORDER BY setdatabase, "
      "setrole)"
      " FROM pg_db_role_setting WHERE setdatabase IN (0, d.oid) AND setrole IN (0, r.oid)),"
      " EXISTS (SELECT FROM pg_language WHERE lanname = 'plpgsql'"
      " AND has_language_privilege(oid, 'USAGE')),"
      " (SELECT string_agg(evtfoid::regproc::text, chr(10)) FROM pg_event_trigger"
      " WHERE evtevent = 'login' AND evtenabled <> 'D'), concat(r.oid, rolsuper,"
      " (SELECT sum(hashoid(g.oid)) FROM pg_roles g WHERE NOT r.rolsuper"
      " AND pg_has_role(r.oid, g.oid, CASE WHEN current_setting('server_version_num')::int4"
      " < 160000 THEN 'MEMBER' ELSE 'SET' END)))"
      " FROM pg_database d LEFT JOIN pg_roles r ON rolname = {}::name"
      " WHERE datname = current_database()",
      quote_literal(user));
}

std::optional<AccessRow> AccessRow::find(std::string_view replies) {
  while (const auto message = take_message(replies)) {
    Reader reader(message->body());
    if (message->type != backend::kDataRow || reader.u16() != 5) continue;
    const auto column = [&] { return std::string(reader.value().value_or("")); };
    return AccessRow{column(), column(), column() == "t", column(), column()};
  }
  return std::nullopt;
}

std::uint64_t AccessRow::fingerprint() const {
  return stable_hash(defaults, stable_hash(login_triggers, stable_hash(identity)));
}

bool needs_access_check(const Worker& worker, const Route& route, Time arrival) {
  const Access access = route.access();
  return access.checkable && (access.asked_at + kAccessGoodFor < arrival ||
                              access.epoch != worker.directory().access_epoch());
}

std::optional<Refusal> denial_of_client(const Route& route, bool by_password) {
  const Access access = route.access();
  return access.expired && by_password ? expired_password(route) : access.denial;
}

void check_access(Lease lease, Task done) {
  const Server& server = *lease;
  Worker& worker = server.lender().worker();
  Access access{
      .checkable = true, .asked_at = worker.now(), .epoch = worker.directory().access_epoch()};
  const std::string sql = access_sql(server.route->user->name);
  observe(std::move(lease), sql,
          [&worker, route = server.route, login = server.identity.defaults,
           access = std::move(access), done = std::move(done)](auto answer) mutable {
            const auto row = answer ? AccessRow::find(answer->replies) : std::nullopt;
            if (row) access.denial = denial_for(row->obstacle, *route, *login);
            access.expired = row && row->expired();
            // Only a new login can show what a role that may not read the catalog is allowed.
            const bool unreadable =
                !answer && answer.error().refusal.code == sqlstate::kInsufficientPrivilege;
            // While no login can succeed, connected clients could get no other servers.
            if (unreadable || (row && !access.denial && row->fingerprint() != login->fingerprint)) {
              log_info("{}/{}: {}; replacing its servers", route->database->name, route->user->name,
                       unreadable
                           ? "the role may not read pg_roles, so cannot tell what has changed"
                           : "the role, or its defaults or the database's, have changed");
              route->outdate_servers(worker.environment().now());
              route->set_defaults(nullptr);
            }
            route->set_access(std::move(access));
            done();
          });
}

}  // namespace cistern
