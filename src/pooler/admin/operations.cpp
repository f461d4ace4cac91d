#include "pooler/admin/operations.h"

#include "pooler/engine/survey.h"
#include "pooler/log/log.h"
#include "pooler/process/systemd.h"

namespace cistern {

std::unexpected<Refusal> console_error(std::string message, std::string_view code) {
  return std::unexpected(Refusal{std::string(code), std::move(message)});
}

Operations::Operations(Pooler& pooler, LinuxEnvironment& environment, Acceptor& acceptor,
                       CommandLine command_line)
    : pooler_(pooler),
      acceptor_(acceptor),
      editor_(pooler, std::move(command_line), [&](ConfigPtr config) {
        environment.configure(config->settings);
        pooler.reconfigure(std::move(config));
        acceptor.tune();
      }) {}

Operations::Result Operations::check_database(std::string_view database) const {
  if (database == kConsoleDatabase)
    return console_error("cannot do that to the admin database: pgbouncer");
  if (database.empty() || pooler_.config()->find_database(database)) return {};
  return console_error(fmt::format("no such database: {}", database));
}

Operations::Result Operations::pause(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (suspended() || (database.empty() && pooler_.paused()))
    return console_error("already suspended/paused");
  pooler_.set_paused(database, true);
  return {};
}

Operations::Result Operations::resume(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (pooler_.mode().shutdown != Shutdown::No) return console_error("pooler is shutting down");
  bool any = database.empty() && (suspended() || pooler_.paused());
  for (const auto& account : pooler_.directory().databases()) {
    if (database.empty() || account->name == database)
      any |= std::exchange(*account->paused, false);
  }
  if (!any) {
    return console_error(database.empty() ? "pooler is not paused/suspended"
                                          : fmt::format("database {} is not paused", database));
  }
  if (database.empty()) pooler_.set_suspended(false);
  pooler_.set_paused(database, false);
  return {};
}

Operations::Result Operations::suspend() {
  if (suspended() || pooler_.paused()) return console_error("already suspended/paused");
  pooler_.set_suspended(true);
  return {};
}

void Operations::ask_if_flushed(bool force, Callback<bool> done) {
  const auto all = std::make_shared<bool>(true);
  pooler_.ask_workers(
      [all, force](WorkerParts& parts) {
        parts.clients.for_each([&](Client& client) {
          if (client.is_console() || client.is_closed() || client.backlog() == 0) return;
          if (force) return client.close("suspend_timeout");
          *all = false;
        });
      },
      [all, done = std::move(done)]() mutable { done(*all); });
}

Operations::Result Operations::set_disabled(std::string_view database, bool disabled) {
  if (Result known = check_database(database); !known) return known;
  pooler_.directory().database(database)->disabled = disabled;
  return {};
}

Operations::Result Operations::reconnect(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  for (const auto& route : pooler_.directory().routes()) {
    if (route != pooler_.directory().console() &&
        (database.empty() || route->database->name == database)) {
      pooler_.supervisor().reconnect(route, "database configuration changed");
    }
  }
  return {};
}

Operations::Result Operations::kill(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (database.empty()) {
    // Each by its own name, so that each can be resumed alone.
    for (const auto& entry : pooler_.config()->databases) pooler_.directory().database(entry.first);
    for (const auto& account : pooler_.directory().databases()) {
      *account->paused = account->name != kConsoleDatabase;
    }
    pooler_.supervisor().follow(pooler_.supervisor().orders());
  } else {
    pooler_.set_paused(database, true);
  }
  const Result result = reconnect(database);
  pooler_.disconnect_clients(std::string(database), "database killed");
  return result;
}

void Operations::kill_client(std::uint64_t id, Callback<Result> done) {
  const auto found = std::make_shared<bool>(false);
  pooler_.ask_workers(
      [found, id](WorkerParts& parts) {
        Client* client = parts.clients.find(id);
        if (client == nullptr || client->is_closed()) return;
        *found = true;
        client->kill();
      },
      [found, done = std::move(done)]() mutable {
        done(*found ? Result{} : console_error("client not found"));
      });
}

void Operations::shut_down(Shutdown how) {
  if (pooler_.mode().handover != HandoverPhase::Moving) systemd::notify_stopping();
  if (how == Shutdown::WaitForClients) return drain_.begin();
  drain_.abandon();
  acceptor_.close_tcp();
  pooler_.shut_down(how);
}

void Operations::tick() {
  editor_.tick();
  drain_.tick();
  if (pooler_.loop().now() >= pins_due_at_) warn_of_pins();
}

void Operations::warn_of_pins() {
  const Time now = pooler_.loop().now();
  pins_due_at_ = now + std::chrono::seconds(1);
  const auto routes = pooler_.directory().routes();
  if (std::ranges::none_of(routes, [](const RoutePtr& route) { return route->pool.pinned() > 0; }))
    return;
  Survey::take(pooler_, Survey::kRoutes, [this, now](const Survey& survey) {
    for (const Survey::OfRoute& each : survey.routes) {
      if (each.needing_cleaning == 0) continue;
      const std::string& database = each.route->database->name;
      const std::string& user = each.route->user->name;
      const int size = pooler_.settings_of(*each.route).pool_size;
      if (size == 0 || 2 * each.needing_cleaning <= size) continue;
      pins_due_at_ = now + std::chrono::seconds(60);
      log_warning("{}/{}: pinned clients hold {} of the pool's {} servers; see SHOW PINS", database,
                  user, each.needing_cleaning, size);
    }
  });
}

}  // namespace cistern
