#include "pooler/frontend/client_activity.h"

#include "pooler/frontend/client_report.h"
#include "pooler/queries/request_sql.h"

namespace cistern {
namespace {

constexpr std::string_view kIdle = "idle";

std::string_view state_of(const Client& client) {
  if (waiting_since(client.state())) return "waiting";
  const Server* server = client.server();
  if (server == nullptr) return client.is<client_state::Idle>() ? kIdle : "active";
  if (server->link().running()) return "active";
  return server->link().at_rest() ? kIdle : "idle in transaction";
}

const QueryRecord* statement_of(const Client& client, Worker& worker) {
  if (const Server* server = client.server()) return server->meter().running();
  if (client.is<client_state::Idle>() || client.is<client_state::LoggingIn>()) return nullptr;
  const auto sql = first_work_in(client.in.view(), client.session());
  if (!sql || !worker.queries().is_wanted()) return nullptr;
  return &worker.queries().identify(QueryScope(client.membership().route()->database->name), *sql);
}

const Group* group_of(const Client& client) {
  if (const Server* server = client.server()) return server->loan.group;
  const ServerRequest* place = client.place_in_queue();
  return place != nullptr ? place->group : nullptr;
}

}  // namespace

std::optional<Activity> describe_activity(const Client& client, Worker& worker, bool only_busy) {
  const Membership& membership = client.membership();
  if (client.is_closed() || client.is_console() || !membership.route() || !membership.user())
    return std::nullopt;
  const std::string_view state = state_of(client);
  if (only_busy && state == kIdle) return std::nullopt;

  const Time now = worker.now();
  Activity its{.id = client.id(),
               .user = membership.user()->name,
               .database = membership.route()->database->name,
               .address = client.peer,
               .application_name =
                   std::string(client.session().settings.find("application_name").value_or("")),
               .state = state};
  if (const Group* group = group_of(client)) its.class_name = group->class_name;
  if (const auto since = waiting_since(client.state())) its.wait = elapsed(*since, now);
  if (state.starts_with(kIdle)) its.idle_for = elapsed(client.active_at(), now);
  if (const Server* server = client.server()) {
    const ServerIdentity& identity = server->identity;
    its.backend = {server->host_text(), server->session.pid,
                   identity.endpoint.address.is_unix() ? std::uint16_t{0} : identity.local.port()};
    if (const Time start = server->link().transaction_start(); start != kNever)
      its.transaction_age = elapsed(start, now);
  }
  if (const QueryRecord* statement = statement_of(client, worker)) {
    its.fingerprint = statement->fingerprint;
    its.query = statement->text;
  }
  return its;
}

}  // namespace cistern
