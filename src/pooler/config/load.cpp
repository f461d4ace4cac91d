#include "pooler/config/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "pooler/config/ini_file.h"
#include "pooler/config/setting_table.h"
#include "pooler/config/setup.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

std::string unknown_setting(std::string_view key) {
  const std::string suggestion = suggest_setting(key);
  if (!is_database_option(key)) return fmt::format("unknown setting \"{}\"{}", key, suggestion);
  return fmt::format("{} belongs in [databases]{}{}", key, is_user_option(key) ? " or [users]" : "",
                     suggestion);
}

// Builds a Config step by step, carrying on past problems so as to report them all.
class ConfigBuilder {
 public:
  explicit ConfigBuilder(Config start = {}) : config_(std::move(start)) {}

  Config& config() { return config_; }
  Findings& findings() { return findings_; }

  void read_settings(const std::string& path, const Variables& variables) {
    Setup setup = Setup::plan(path, variables, findings_);
    config_.settings.conffile = setup.file;
    config_.given_logins = std::move(setup.logins);
    for (const IniEntry& entry : setup.beneath) add(entry);
    if (!setup.file.empty()) {
      for (const IniEntry& entry : read_ini(setup.file, findings_.errors)) add(entry);
    }
    for (const IniEntry& entry : setup.overrides) add(entry);
    // Syntax errors were found first; put each file's problems in the order of its lines.
    std::ranges::sort(findings_.errors, {},
                      [](const Problem& p) { return std::tie(p.file, p.line, p.message); });
  }

  void set(std::string_view key, std::string_view value, const Origin& origin) {
    const SettingSpec* spec = find_setting(key);
    if (!spec) return fail(origin, unknown_setting(key));
    origins_[spec->name] = origin;
    if (const auto outcome = spec->parse(config_.settings, value); !outcome) {
      fail(origin, fmt::format("{}: {}", spec->name, outcome.error()));
    }
  }

  // Leaves the users as they are if the file cannot be read, and adds that to `unreadable`.
  void read_user_list(Problems& unreadable) {
    const std::string& path = config_.settings.auth_file;
    if (path.empty()) {
      config_.user_list.clear();
    } else if (const auto contents = read_named("auth_file", path, unreadable)) {
      config_.user_list = parse_user_list(*contents, path, findings_.warnings);
    }
    for (const GivenLogin& login : config_.given_logins)
      config_.user_list.emplace(login.user, login.password);
  }

  void read_login_rules() {
    const Settings& settings = config_.settings;
    config_.hba.clear();
    config_.ident.clear();
    config_.ldap = {};
    if (settings.auth_type == AuthType::Hba) read_hba_files();
    if (settings.auth_type == AuthType::Ldap) {
      const auto read = values::store(config_.ldap, parse_ldap_options(settings.auth_ldap_options));
      if (!read) fail(origin_of("auth_ldap_options"), "auth_ldap_options: " + read.error());
    }
  }

  void check_auth_dbname() {
    if (config_.settings.auth_dbname != kConsoleDatabase) return;
    fail(origin_of("auth_dbname"),
         R"(cannot use the reserved "pgbouncer" database as an auth_dbname)");
  }

  void check_tls_files() {
    const Settings& s = config_.settings;
    const auto check = [&](std::string_view key) {
      const std::string path = find_setting(key)->show(s);
      if (!path.empty()) read_named(key, path, findings_.errors);
    };
    if (s.client_tls_sslmode != SslMode::Disable) {
      for (auto key : {"client_tls_key_file", "client_tls_cert_file", "client_tls_ca_file"})
        check(key);
    }
    if (s.server_tls_sslmode != SslMode::Disable) {
      for (auto key : {"server_tls_key_file", "server_tls_cert_file", "server_tls_ca_file"})
        check(key);
    }
  }

  void keep_restart_settings(const Settings& running) {
    for (const SettingSpec* spec : all_settings()) {
      if (spec->change != SettingSpec::Change::Restart) continue;
      const std::string kept = spec->show(running);
      if (kept == spec->show(config_.settings)) continue;
      spec->copy(running, config_.settings);
      warn(origin_of(spec->name), fmt::format("{} stays \"{}\" until a restart", spec->name, kept));
    }
  }

  LoadResult finish() {
    if (!findings_.errors.empty()) return std::unexpected(std::move(findings_.errors));
    return LoadedConfig{std::move(config_), std::move(findings_.warnings)};
  }

 private:
  // A later entry of the same name replaces the earlier one whole.
  void add(const IniEntry& entry) {
    switch (entry.section) {
      case IniSection::Main: return set(entry.key, entry.value, entry.origin);
      case IniSection::Databases: return add_database(entry);
      case IniSection::Users:
        if (auto user = accept("user", entry, parse_user)) config_.users[entry.key] = *user;
        return;
      case IniSection::Peers:
        if (auto peer = accept("peer", entry, parse_peer)) config_.peers[peer->id] = *peer;
        return;
      case IniSection::Classes: return add_class(entry);
    }
  }

  void add_class(const IniEntry& entry) {
    auto added = accept("class", entry, parse_class);
    if (!added) return;
    const auto earlier = std::ranges::find(config_.classes, entry.key, &ClassConfig::name);
    (earlier != config_.classes.end() ? *earlier : config_.classes.emplace_back()) =
        std::move(*added);
  }

  void add_database(const IniEntry& entry) {
    auto database = accept("database", entry, parse_database);
    if (!database) return;
    // PgBouncer starts with this, and refuses only the logins that need it.
    if (database->auth_dbname == kConsoleDatabase) {
      warn(entry.origin, "auth_query cannot run in the console; logins that need it will fail");
    }
    if (entry.key.size() > 63) {
      warn(entry.origin, "no client can reach this entry: a database's name is cut to 63 bytes");
    }
    if (entry.key == "*") {
      config_.fallback_database = std::move(*database);
    } else {
      config_.databases[entry.key] = std::move(*database);
    }
  }

  template <typename Entry>
  std::optional<Entry> accept(std::string_view kind, const IniEntry& entry,
                              ParsedEntry<Entry> (*parse)(std::string_view, std::string_view)) {
    ParsedEntry<Entry> parsed = parse(entry.key, entry.value);
    if (parsed) return std::move(*parsed);
    if (find_setting(entry.key) && !entry.value.contains('=')) {
      fail(entry.origin, entry.key + " belongs in [pgbouncer]");
      return std::nullopt;
    }
    for (const std::string& error : parsed.error()) {
      fail(entry.origin, fmt::format("{} \"{}\": {}", kind, entry.key, error));
    }
    return std::nullopt;
  }

  void read_hba_files() {
    const std::string& hba_path = config_.settings.auth_hba_file;
    const std::string& ident_path = config_.settings.auth_ident_file;
    if (hba_path.empty()) {
      fail(origin_of("auth_type"), "auth_type = hba needs auth_hba_file");
    } else if (const auto contents = read_named("auth_hba_file", hba_path, findings_.errors)) {
      config_.hba = parse_hba(*contents, hba_path, findings_);
    }
    if (!ident_path.empty()) {
      const auto contents = read_named("auth_ident_file", ident_path, findings_.errors);
      if (contents) config_.ident = parse_ident(*contents, ident_path, findings_);
    }
    for (const HbaRule& rule : config_.hba) {
      const std::string& map = rule.method.map;
      if (map.empty() || std::ranges::count(config_.ident, map, &IdentRule::map) > 0) continue;
      warn({hba_path, rule.line},
           fmt::format("auth_ident_file has no map \"{}\", so this line admits no one", map));
    }
  }

  std::optional<std::string> read_named(std::string_view key, const std::string& path,
                                        Problems& unreadable) {
    auto contents = text::read_file(path);
    if (contents) return std::move(*contents);
    unreadable.push_back(origin_of(key).problem(
        fmt::format("{}: cannot read \"{}\": {}", key, path, contents.error())));
    return std::nullopt;
  }

  Origin origin_of(std::string_view key) { return origins_[key]; }

  void fail(const Origin& origin, std::string message) {
    findings_.errors.push_back(origin.problem(std::move(message)));
  }

  void warn(const Origin& origin, std::string message) {
    findings_.warnings.push_back(origin.problem(std::move(message)));
  }

  Config config_;
  Findings findings_;
  std::map<std::string_view, Origin> origins_;  // where each setting was last given
};

void read_everything(ConfigBuilder& builder, const std::string& path, const Variables& variables,
                     Problems& unreadable_users) {
  builder.read_settings(path, variables);
  builder.check_auth_dbname();
  builder.read_user_list(unreadable_users);
  builder.read_login_rules();
}

}  // namespace

LoadResult load_config(const std::string& path, const Variables& variables) {
  ConfigBuilder builder;
  read_everything(builder, path, variables, builder.findings().warnings);
  return builder.finish();
}

LoadResult reload_config(const Config& running, const Variables& variables) {
  // What stays if auth_file cannot be read. A variable's password may have changed meanwhile.
  UserList listed = running.user_list;
  for (const GivenLogin& login : running.given_logins) {
    const auto found = listed.find(login.user);
    if (found != listed.end() && found->second == login.password) listed.erase(found);
  }
  ConfigBuilder builder({.user_list = std::move(listed)});
  read_everything(builder, running.settings.conffile, variables, builder.findings().warnings);
  builder.keep_restart_settings(running.settings);
  return builder.finish();
}

LoadResult set_setting(const Config& running, std::string_view key, std::string_view value) {
  const SettingSpec* spec = find_setting(key);
  if (spec && spec->change == SettingSpec::Change::Restart) {
    return std::unexpected(
        Problems{{.message = fmt::format("{} cannot change without a restart", spec->name)}});
  }
  ConfigBuilder builder(running);
  builder.set(key, value, {});
  if (!spec || !builder.findings().errors.empty()) return builder.finish();

  builder.check_auth_dbname();
  if (spec->name == "auth_file") builder.read_user_list(builder.findings().errors);
  if (spec->name == "auth_type" || spec->name == "auth_hba_file" ||
      spec->name == "auth_ident_file" || spec->name == "auth_ldap_options") {
    builder.read_login_rules();
  }
  return builder.finish();
}

LoadResult reload_user_list(const Config& running) {
  ConfigBuilder builder(running);
  builder.read_user_list(builder.findings().errors);
  return builder.finish();
}

CheckedConfig check_config(const std::string& path, const Variables& variables) {
  ConfigBuilder builder;
  read_everything(builder, path, variables, builder.findings().errors);
  builder.check_tls_files();
  return {std::move(builder.config()), std::move(builder.findings())};
}

}  // namespace cistern
