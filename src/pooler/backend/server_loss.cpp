#include "pooler/backend/server_loss.h"

#include "pooler/backend/lender.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// pg_terminate_backend gives the same error as a fast shutdown. But a host that is shutting down
// already refuses logins, and one that is back is younger than the connection.
void look_at_host(const Server& server, Callback<bool> done) {
  Worker& worker = server.lender().worker();
  const Route& route = *server.route;
  auto database = worker.config()->find_database(route.database->name);
  if (!database) return done(false);
  database->connect_query.clear();
  database->target_session_attrs.reset();
  database->application_name = "cistern host check";
  const Endpoint& endpoint = server.identity.endpoint;
  DialPlan plan{.id = server.id,
                .config = worker.config(),
                .database = std::move(*database),
                .user = route.user->name,
                .learnt = route.credentials(),
                .host = endpoint.host,
                .port = endpoint.address.port(),
                .address = endpoint.address,
                .timeout = worker.settings().host_check_timeout,
                .ask_uptime = true,
                .host_check = true,
                .quiet = true};
  worker.environment().dial(
      std::move(plan),
      worker.loop().callback([&worker, age = elapsed(server.identity.connected_at, worker.now()),
                              label = server.label(),
                              done = std::move(done)](DialResult opened) mutable {
        if (!opened)
          return done(opened.error().fault == Fault::Unreachable ||
                      opened.error().fault == Fault::Restarting);
        const bool restarted = opened->uptime && *opened->uptime < age;
        worker.environment().hang_up(
            {.socket = {std::move(opened->fd), std::move(opened->tls)},
             .identity = opened->identity,
             .says_goodbye = true,
             .label = label},
            worker.config(), worker.loop().callback([restarted, done = std::move(done)]() mutable {
              done(restarted);
            }));
      }));
}

}  // namespace

void ask_if_host_failed(const Server& server, std::string_view last_words, Callback<bool> done) {
  if (last_words.empty()) return done(true);
  const std::string_view code = error_field(last_words, 'C');
  if (code == "57P01") return look_at_host(server, std::move(done));
  // Another process has crashed, the host cannot serve, or recovery has conflicted with the
  // session.
  done(code == "57P02" || code == "57P03" || code == "40001");
}

}  // namespace cistern
