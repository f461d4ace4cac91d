#include "pooler/admin/operations.h"

#include <fmt/core.h>

#include "pooler/process/systemd.h"

namespace cistern {

std::unexpected<Refusal> console_error(std::string message, std::string_view code) {
  return std::unexpected(Refusal{std::string(code), std::move(message)});
}

Operations::Result Operations::check_database(std::string_view database) const {
  if (database == kConsoleDatabase)
    return console_error("cannot do that to the admin database: pgbouncer");
  if (database.empty() || config_->find_database(database)) return {};
  return console_error(fmt::format("no such database: {}", database));
}

Operations::Result Operations::pause(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (suspended() || (database.empty() && steering_.paused()))
    return console_error("already suspended/paused");
  steering_.set_paused(database, true);
  return {};
}

Operations::Result Operations::resume(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (steering_.mode().shutdown != Shutdown::No) return console_error("pooler is shutting down");
  bool any = database.empty() && (suspended() || steering_.paused());
  for (const auto& account : directory_.databases()) {
    if (database.empty() || account->name == database)
      any |= std::exchange(*account->paused, false);
  }
  if (!any) {
    return console_error(database.empty() ? "pooler is not paused/suspended"
                                          : fmt::format("database {} is not paused", database));
  }
  if (database.empty()) steering_.set_suspended(false);
  steering_.set_paused(database, false);
  return {};
}

Operations::Result Operations::suspend() {
  if (suspended() || steering_.paused()) return console_error("already suspended/paused");
  steering_.set_suspended(true);
  return {};
}

void Operations::ask_if_flushed(bool force, Callback<bool> done) {
  const auto all = std::make_shared<bool>(true);
  workers_.ask(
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
  directory_.database(database)->disabled = disabled;
  return {};
}

Operations::Result Operations::reconnect(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  for (const auto& route : directory_.routes()) {
    if (route != directory_.console() && (database.empty() || route->database->name == database)) {
      supervisor_.reconnect(route, "database configuration changed");
    }
  }
  return {};
}

Operations::Result Operations::kill(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (database.empty()) {
    // Each by its own name, so that each can be resumed alone.
    for (const auto& entry : config_->databases) directory_.database(entry.first);
    for (const auto& account : directory_.databases()) {
      *account->paused = account->name != kConsoleDatabase;
    }
    supervisor_.follow(supervisor_.orders());
  } else {
    steering_.set_paused(database, true);
  }
  const Result result = reconnect(database);
  workers_.disconnect_clients(std::string(database), "database killed");
  return result;
}

void Operations::kill_client(std::uint64_t id, Callback<Result> done) {
  const auto found = std::make_shared<bool>(false);
  workers_.ask(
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
  if (steering_.mode().handover != HandoverPhase::Moving) systemd::notify_stopping();
  if (how == Shutdown::WaitForClients) return drain_.begin();
  drain_.cut_short();
  steering_.shut_down(how);
}

}  // namespace cistern
