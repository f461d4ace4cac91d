#include "pooler/app/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "pooler/runtime/dial.h"

namespace cistern {
namespace {

std::string no_variables(std::string_view instead) {
  return fmt::format(
      "variables are not expanded here; write the value itself, or have the shell put it in {}",
      instead);
}

bool holds_variable(std::string_view value) {
  return value.starts_with('$') || value.contains("${") || value.contains("{{");
}

class Diagnosis {
 public:
  explicit Diagnosis(const Config& config) : config_(config), settings_(config.settings) {}

  Findings run() {
    bool looks_up = false;
    for (const DatabaseConfig* entry : entries_of(config_)) {
      check_names(*entry);
      check_loop(*entry);
      check_user(*entry);
      const AuthLookup lookup = AuthLookup::of(config_, *entry);
      if (!lookup.user.empty()) check_lookup(*entry, lookup);
      looks_up |= !lookup.user.empty();
    }
    if (entries_of(config_).empty()) note(found_.warnings, "[databases] has no entry");
    check_user_list(looks_up);
    check_own_addresses();
    check_folders();
    return std::move(found_);
  }

 private:
  void note(Problems& problems, std::string message) const {
    if (std::ranges::count(problems, message, &Problem::message) == 0)
      problems.push_back({settings_.conffile, 0, std::move(message)});
  }

  void note(Problems& problems, const DatabaseConfig& entry, std::string_view message) const {
    note(problems, fmt::format("database \"{}\": {}", entry.name, message));
  }

  void check_names(const DatabaseConfig& entry) {
    for (const std::string& host : entry.hosts) {
      if (holds_variable(host)) {
        note(found_.errors, entry,
             fmt::format("the host is \"{}\", but {}", host, no_variables("DATABASE_URL")));
      } else if (!is_socket_directory(host) && !Address::parse(host, 0) &&
                 host.find_first_of(":/@[] ") != std::string::npos) {
        note(found_.errors, entry,
             fmt::format("\"{}\" is no host name or address; a port goes in port=", host));
      }
    }
    if (holds_variable(entry.dbname) || holds_variable(entry.user) ||
        entry.password.starts_with("${")) {
      note(found_.warnings, entry,
           fmt::format("dbname, user or password looks like a variable, but {}",
                       no_variables("DATABASE_URL")));
    }
  }

  void check_own_addresses() {
    for (const std::string& host : settings_.listen_addr) {
      if (holds_variable(host)) {
        note(found_.errors, fmt::format("listen_addr has \"{}\", but {}", host,
                                        no_variables("CISTERN_LISTEN_ADDR")));
      } else if (std::ranges::count(host, ':') == 1) {
        note(found_.errors,
             fmt::format("listen_addr has \"{}\"; a port goes in listen_port", host));
      }
    }
    if (holds_variable(settings_.metrics_listen)) {
      note(found_.errors, fmt::format("metrics_listen is \"{}\", but {}", settings_.metrics_listen,
                                      no_variables("CISTERN_METRICS_LISTEN")));
    }
  }

  // Only warnings, since a service manager may make a folder just before the start.
  void check_folders() {
    using Path = std::filesystem::path;
    const auto check = [&](std::string_view setting, const Path& folder) {
      std::error_code unknown;
      if (folder.empty() || std::filesystem::exists(folder, unknown) || unknown) return;
      note(found_.warnings,
           fmt::format(
               "{}: the folder \"{}\" does not exist, and must by the time that the pooler starts",
               setting, folder.string()));
    };
    if (!settings_.unix_socket_dir.starts_with('@'))
      check("unix_socket_dir", settings_.unix_socket_dir);
    check("logfile", Path(settings_.logfile).parent_path());
    check("pidfile", Path(settings_.pidfile).parent_path());
  }

  bool listens_on(std::string_view host) const {
    const auto is_local = [](std::string_view name) {
      return name == "localhost" || name == "127.0.0.1";
    };
    return std::ranges::any_of(settings_.listen_addr, [&](std::string_view own) {
      return own == host || (is_local(host) && (is_local(own) || own == "*" || own == "0.0.0.0"));
    });
  }

  // As when DATABASE_URL is the application's, and already names the pooler.
  void check_loop(const DatabaseConfig& entry) {
    if (!entry.dbname.empty() && entry.dbname != entry.name) return;
    for (std::size_t i = 0; i < entry.hosts.size(); ++i) {
      if (entry.port_of(i) != settings_.listen_port || !listens_on(entry.hosts[i])) continue;
      note(
          found_.errors, entry,
          fmt::format("{}:{} is the pooler's own address; give PostgreSQL's, or change listen_port",
                      entry.hosts[i], settings_.listen_port));
    }
  }

  void check_user(const DatabaseConfig& entry) {
    if (settings_.auth_type == AuthType::Any && entry.user.empty()) {
      note(found_.errors, entry,
           "auth_type = any ignores the client's name, so the entry needs user=");
    }
    if (!entry.user.empty() && has_only_scram_secret(config_, entry, entry.user)) {
      note(found_.warnings, entry,
           fmt::format("user \"{}\" has only a SCRAM secret, which cannot log in to the server "
                       "until a client of that name has; give password=",
                       entry.user));
    }
  }

  void check_lookup(const DatabaseConfig& entry, const AuthLookup& lookup) {
    if (lookup.database == nullptr) {
      if (lookup.database_name == kConsoleDatabase) return;  // loading has said so
      return note(found_.errors, entry,
                  fmt::format("auth_dbname \"{}\" is not in [databases]", lookup.database_name));
    }
    if (holds_variable(lookup.user)) {
      note(found_.warnings, fmt::format("auth_user looks like a variable, but {}",
                                        no_variables("CISTERN_AUTH_USER")));
    }
    if (!has_only_scram_secret(config_, *lookup.database, lookup.user)) return;
    // Over a socket, or with a certificate, the server may well ask for no password.
    const bool may_need_none = !settings_.server_tls_cert_file.empty() ||
                               std::ranges::all_of(lookup.database->hosts, is_socket_directory);
    note(may_need_none ? found_.warnings : found_.errors,
         fmt::format("auth_user \"{}\" has only a SCRAM secret, which can check a login but not "
                     "make one; put its plain password in auth_file, or \"\" if the server asks "
                     "for none",
                     lookup.user));
  }

  void check_user_list(bool looks_up) {
    const AuthType type = settings_.auth_type;
    if (config_.user_list.empty() && !looks_up && type != AuthType::Any && type != AuthType::Pam &&
        type != AuthType::Ldap && type != AuthType::Hba) {
      note(found_.warnings, "no client can log in: list users in auth_file, or set auth_user");
    }
    const auto has_md5 = [](const auto& user) {
      return std::holds_alternative<Md5Hash>(parse_secret(user.second));
    };
    if (const auto user = std::ranges::find_if(config_.user_list, has_md5);
        type == AuthType::Scram && user != config_.user_list.end()) {
      note(found_.warnings,
           fmt::format("user \"{}\" has an MD5 hash, which auth_type = scram-sha-256 cannot check; "
                       "store a SCRAM secret, or set auth_type = md5",
                       user->first));
    }
  }

  const Config& config_;
  const Settings& settings_;
  Findings found_;
};

}  // namespace

Findings diagnose(const Config& config) { return Diagnosis(config).run(); }

std::vector<const DatabaseConfig*> entries_of(const Config& config) {
  std::vector<const DatabaseConfig*> entries;
  entries.reserve(config.databases.size() + 1);
  for (const auto& each : config.databases) entries.push_back(&each.second);
  if (config.fallback_database) entries.push_back(&*config.fallback_database);
  return entries;
}

AuthLookup AuthLookup::of(const Config& config, const DatabaseConfig& entry) {
  const auto either = [](const std::string& own, const std::string& global) {
    return own.empty() ? global : own;
  };
  const Settings& settings = config.settings;
  const std::string name = either(either(entry.auth_dbname, settings.auth_dbname), entry.name);
  return {either(entry.auth_user, settings.auth_user),
          either(entry.auth_query, settings.auth_query), name, config.find_entry(name)};
}

}  // namespace cistern
