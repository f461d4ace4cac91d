#include "pooler/admin/operations.h"

#include <sys/stat.h>

#include "pooler/config/text.h"
#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/process/systemd.h"
#include "pooler/proxy/client.h"

namespace cistern {

std::unexpected<Refusal> console_error(std::string message, std::string_view code) {
  return std::unexpected(Refusal{std::string(code), std::move(message)});
}

std::expected<std::shared_ptr<const Runtime>, std::string> prepare(LoadResult loaded) {
  if (!loaded) {
    for (const Problem& problem : loaded.error()) log_error("{}", problem.text());
    return std::unexpected(loaded.error().front().text());
  }
  for (const Problem& problem : loaded->warnings) log_warning("{}", problem.text());
  auto runtime = Runtime::make(std::move(loaded->config));
  if (!runtime) log_error("{}", runtime.error());
  return runtime;
}

Operations::Operations(Proxy& proxy, CommandLine command_line)
    : proxy_(proxy), command_line_(std::move(command_line)), auth_file_seen_(auth_file_stamp()) {}

void Operations::reopen_log() {
  const auto logging =
      configure_log(proxy_.runtime()->settings(), command_line_.quiet, command_line_.verbose);
  if (!logging) log_error("{}", logging.error());
}

// For a change that leaves the certificates as they are.
void Operations::adopt(LoadedConfig loaded) {
  for (const Problem& problem : loaded.warnings) log_warning("{}", problem.text());
  auto runtime = std::make_shared<Runtime>(*proxy_.runtime());
  runtime->set_config(std::move(loaded.config));
  proxy_.reconfigure(std::move(runtime));
}

Operations::Result Operations::reload() {
  systemd::notify_reloading();
  const auto stamp = auth_file_stamp();
  const auto runtime = prepare(reload_config(proxy_.runtime()->config));
  if (runtime) {
    proxy_.reconfigure(*runtime);
    auth_file_seen_ = stamp;
  }
  reopen_log();  // even after a failure, so that a rotated file is let go
  systemd::notify_ready();
  if (runtime) return {};
  log_warning("the running configuration is unchanged");
  return console_error("RELOAD failed, see logs for additional details",
                       sqlstate::kConfigFileError);
}

Operations::Result Operations::set(std::string_view key, std::string_view value) {
  LoadResult loaded = set_setting(proxy_.runtime()->config, key, value);
  if (!loaded) return console_error("SET failed: " + loaded.error().front().text());
  // Or whoever may use the console could run any program.
  if (loaded->config.settings.password_command != proxy_.runtime()->settings().password_command) {
    return console_error("SET failed: password_command can be changed only in the file, by RELOAD");
  }
  // TLS takes several settings, which SET gives one at a time: a step that does not make a working
  // whole is kept, and the last working certificates stay in use.
  if (const std::string name = text::to_lower(key); name.contains("_tls") || name == "auth_type") {
    proxy_.reconfigure(Runtime::make_leniently(std::move(loaded->config), *proxy_.runtime()));
  } else {
    adopt(std::move(*loaded));
  }
  reopen_log();
  return {};
}

Operations::Result Operations::check_database(std::string_view database) const {
  if (database == kConsoleDatabase)
    return console_error("cannot do that to the admin database: pgbouncer");
  if (database.empty() || proxy_.runtime()->config.find_database(database)) return {};
  return console_error(fmt::format("no such database: {}", database));
}

Operations::Result Operations::pause(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (suspended_ || (database.empty() && proxy_.paused()))
    return console_error("already suspended/paused");
  proxy_.set_paused(database, true);
  return {};
}

Operations::Result Operations::resume(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (proxy_.shutting_down()) return console_error("pooler is shutting down");
  bool any = database.empty() && (suspended_ || proxy_.paused());
  for (const auto& account : proxy_.directory().databases()) {
    if (database.empty() || account->name == database) any |= std::exchange(account->paused, false);
  }
  if (!any) {
    return console_error(database.empty() ? "pooler is not paused/suspended"
                                          : fmt::format("database {} is not paused", database));
  }
  if (database.empty()) set_suspended(false);
  proxy_.set_paused(database, false);
  return {};
}

Operations::Result Operations::suspend() {
  if (suspended_ || proxy_.paused()) return console_error("already suspended/paused");
  set_suspended(true);
  return {};
}

void Operations::set_suspended(bool suspended) {
  if (std::exchange(suspended_, suspended) == suspended) return;
  proxy_.visit_workers([&](Worker& worker) { worker.set_suspended(suspended); });
}

bool Operations::flushed(bool force) {
  bool all = true;
  proxy_.visit_workers([&](Worker& worker) {
    worker.for_each_client([&](Client& client) {
      if (client.is_console() || client.is_closed() || client.backlog() == 0) return;
      if (force) return client.close("suspend_timeout");
      all = false;
    });
  });
  return all;
}

Operations::Result Operations::set_disabled(std::string_view database, bool disabled) {
  if (Result known = check_database(database); !known) return known;
  proxy_.directory().database(database)->disabled = disabled;
  return {};
}

Operations::Result Operations::reconnect(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  for (const auto& route : proxy_.directory().routes()) {
    if (route != proxy_.console_route() &&
        (database.empty() || route->database->name == database)) {
      proxy_.supervisor().reconnect(route, "database configuration changed");
    }
  }
  return {};
}

Operations::Result Operations::kill(std::string_view database) {
  if (Result known = check_database(database); !known) return known;
  if (database.empty()) {
    // Each by its own name, so that each can be resumed alone.
    for (const auto& entry : proxy_.runtime()->config.databases)
      proxy_.directory().database(entry.first);
    for (const auto& account : proxy_.directory().databases()) {
      account->paused = account->name != kConsoleDatabase;
    }
    proxy_.supervisor().reconfigure(nullptr);
  } else {
    proxy_.set_paused(database, true);
  }
  const Result result = reconnect(database);
  proxy_.disconnect_clients(database, "database killed");
  return result;
}

Operations::Result Operations::kill_client(std::uint64_t id) {
  bool found = false;
  proxy_.visit_workers([&](Worker& worker) {
    worker.for_each_client([&](Client& client) {
      if (client.id() != id || client.is_closed()) return;
      found = true;
      client.kill();
    });
  });
  return found ? Result{} : console_error("client not found");
}

void Operations::shut_down(Proxy::Mode mode) {
  systemd::notify_stopping();
  set_suspended(false);
  proxy_.shut_down(mode);
}

std::pair<std::int64_t, std::int64_t> Operations::auth_file_stamp() const {
  struct stat status{};
  if (stat(proxy_.runtime()->settings().auth_file.c_str(), &status) != 0) return {};
  return {status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec, status.st_size};
}

void Operations::tick() {
  if (proxy_.now() - ticked_at_ < std::chrono::milliseconds(330)) return;
  ticked_at_ = proxy_.now();
  if (const auto stamp = auth_file_stamp(); stamp != std::exchange(auth_file_seen_, stamp)) {
    LoadResult loaded = reload_user_list(proxy_.runtime()->config);
    loaded ? adopt(std::move(*loaded)) : log_error("{}", loaded.error().front().text());
  }
  if (proxy_.now() >= pins_due_at_) warn_of_pins();
}

void Operations::warn_of_pins() {
  struct Count {
    int pinned = 0;
    int size = 0;
  };
  pins_due_at_ = proxy_.now() + std::chrono::seconds(1);
  std::map<std::shared_ptr<Route>, Count> counts;
  proxy_.visit_workers([&](Worker& worker) {
    for (Server* server : worker.servers()) {
      if (server->borrower() == nullptr || !server->link().state().pins().need_cleaning()) continue;
      Count& count = counts[server->route];
      ++count.pinned;
      count.size = server->route->lane(worker.index()).settings.pool_size;
    }
  });
  for (const auto& [route, count] : counts) {
    if (count.size == 0 || 2 * count.pinned <= count.size) continue;
    pins_due_at_ = proxy_.now() + std::chrono::seconds(60);
    log_warning("{}/{}: pinned clients hold {} of the pool's {} servers; see SHOW PINS",
                route->database->name, route->user->name, count.pinned, count.size);
  }
}

}  // namespace cistern
