#include "pooler/app/init.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "pooler/app/starter_files.h"
#include "pooler/app/visit.h"
#include "pooler/config/load.h"
#include "pooler/config/setup.h"
#include "pooler/runtime/activation.h"
#include "pooler/session/server_version.h"

namespace cistern {
namespace {

using Done = std::expected<void, std::string>;

// The URL's own configuration, but for a mode that works with a server of any age.
Variables variables_for(const std::string& url) {
  Variables::Map chosen{{"CISTERN_POOL_MODE", "session"}, {"CISTERN_AUTH_TYPE", "scram-sha-256"}};
  const Variables own = Variables::of_process();
  for (const auto& [name, value] : own.all()) {
    if (name.starts_with("PGPASSWORD") || name == "DATABASE_URL" || name == "DATABASE_URL_FILE")
      chosen[name] = value;
  }
  if (!url.empty()) {
    chosen["DATABASE_URL"] = url;
    chosen.erase("DATABASE_URL_FILE");
  }
  return Variables(std::move(chosen));
}

std::expected<ServerFacts, std::string> look_at_server(const ConfigPtr& config,
                                                       const DatabaseUrl& url) {
  const DatabaseConfig entry = *config->find_database(url.dbname);
  std::string failures;
  for (std::size_t host = 0; host < entry.hosts.size(); ++host) {
    const DialPlan plan = Visit::plan(config, entry, host, url.user);
    auto visit = Visit::begin(plan);
    if (!visit) {
      failures += fmt::format("\n{}:{}: {}", plan.host, plan.port, visit.error().text());
      continue;
    }
    const auto row = visit->ask(
        "SELECT pg_catalog.current_setting('max_connections'), "
        "pg_catalog.current_setting('password_encryption')");
    if (!row) return std::unexpected("cannot ask the server: " + row.error().text());
    if (row->size() != 2) return std::unexpected("the server does not answer as PostgreSQL does");
    return ServerFacts{
        .description = visit->description(),
        .max_connections = values::parse_integer(row->front()).value_or(0),
        .trackable = major_version(visit->reported("server_version")) >= kOldestTrackedVersion,
        .stores_scram = row->back() == "scram-sha-256",
        .encrypted = visit->encrypted(),
        .as_superuser = visit->reported("is_superuser") == "on"};
  }
  return std::unexpected("cannot log in to the server" + failures);
}

// All of them, or none.
Done create_files(const std::vector<StarterFile>& files) {
  std::vector<std::string> created;
  for (const StarterFile& file : files) {
    const Fd fd(open(file.name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                     file.secret ? 0600 : 0644));
    if (fd) created.push_back(file.name);
    if (fd && write(fd.get(), file.text.data(), file.text.size()) == std::ssize(file.text))
      continue;
    const std::string why = std::generic_category().message(errno);
    for (const std::string& name : created) unlink(name.c_str());
    return std::unexpected(
        fmt::format("cannot create {}: {}; nothing was written", file.name, why));
  }
  return {};
}

Done write_starter_files(const Variables& variables) {
  if (!variables.has("DATABASE_URL"))
    return std::unexpected(
        "give the server's URL: cistern init postgres://user:password@host/database");
  LoadResult loaded = load_config("", variables);
  if (!loaded) return std::unexpected(loaded.error().front().message);
  Problems errors;
  const std::vector<DatabaseUrl> urls = GivenUrls::read(variables, errors).urls;
  if (urls.empty() || urls.front().user.empty() || urls.front().dbname.empty())
    return std::unexpected("the URL must name a user and a database");
  const DatabaseUrl& url = urls.front();
  const auto config = activate(std::move(loaded->config));
  if (!config) return std::unexpected(config.error());
  const auto server = look_at_server(*config, url);
  if (!server) return std::unexpected(server.error());

  std::error_code unknown;
  const std::string folder = std::filesystem::current_path(unknown);
  if (Done created = create_files(starter_files(url, *server, folder)); !created) return created;
  fmt::print("{}", starter_steps(url, *server));
  return {};
}

}  // namespace

int init(const CommandLine& command_line) {
  const Done done = write_starter_files(variables_for(command_line.url));
  if (!done) fmt::print(stderr, "cistern init: {}\n", done.error());
  return done ? 0 : 1;
}

}  // namespace cistern
