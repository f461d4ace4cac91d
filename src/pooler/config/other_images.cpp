#include "pooler/config/other_images.h"

#include <unistd.h>

#include <algorithm>

#include "pooler/config/setting_table.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

enum class Image : std::uint8_t { None, Auto, Edoburu, Bitnami, CloudNativePg };
constexpr std::string_view kImageNames[] = {"none", "auto", "edoburu", "bitnami", "cloudnativepg"};

constexpr const char* kEdoburuIni = "/etc/pgbouncer/pgbouncer.ini";
constexpr const char* kEdoburuUsers = "/etc/pgbouncer/userlist.txt";
constexpr const char* kBitnamiIni = "/bitnami/pgbouncer/conf/pgbouncer.ini";
constexpr const char* kBitnamiUsers = "/bitnami/pgbouncer/conf/userlist.txt";

// Variables of these names are set for other programs, which often share a file of variables.
constexpr std::string_view kCommonNames[] = {"user",     "conffile", "service_name",
                                             "job_name", "workers",  "log_format"};

bool is_mounted(const char* path) { return access(path, F_OK) == 0; }

Image guess_image(const Setup& setup, const Variables& variables) {
  const auto has_any = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](auto name) { return variables.has(name); });
  };
  if (has_any({"POOLER_NAME"}) && !setup.file.empty()) return Image::CloudNativePg;
  if (is_mounted(kBitnamiIni)) return Image::Bitnami;
  if (has_any({"DATABASE_URL", "DATABASE_URLS", "DB_HOST"})) return Image::Edoburu;
  return has_any({"POSTGRESQL_HOST", "POSTGRESQL_PASSWORD", "PGBOUNCER_AUTH_TYPE"})
             ? Image::Bitnami
             : Image::Edoburu;
}

class Imitation {
 public:
  Imitation(Setup& setup, const Variables& variables, Problems& errors)
      : setup_(setup), variables_(variables), errors_(errors) {}

  void edoburu() {
    auto [urls, origin] = GivenUrls::read(variables_, errors_);
    if (urls.empty()) {
      origin = {"DB_HOST"};
      DatabaseUrl& url =
          urls.emplace_back(DatabaseUrl{get("DB_USER"), get("DB_PASSWORD"), get("DB_NAME")});
      copy_options(url, {{"DB_HOST", "host"}, {"DB_PORT", "port"}});
    }
    for (const DatabaseUrl& url : urls) {
      if (!url.password.empty()) setup_.add_login(url);
    }
    if (uses_file(kEdoburuIni)) return;

    setup_.set("listen_addr", "0.0.0.0");
    setup_.set("listen_port", "5432");
    setup_.set("unix_socket_dir", "");
    setup_.set("admin_users", "postgres");
    setup_.set("ignore_startup_parameters", "extra_float_digits");
    if (is_mounted(kEdoburuUsers)) setup_.set("auth_file", kEdoburuUsers);
    for (DatabaseUrl& url : urls) {
      if (!url.options.contains("host")) continue;
      url.options.emplace("auth_user", url.user.empty() ? "postgres" : url.user);
      copy_options(url, {{"CLIENT_ENCODING", "client_encoding"},
                         {"TIMEZONE", "timezone"},
                         {"POOL_SIZE", "pool_size"}});
      setup_.add_database(url, origin);
    }
    copy_settings("");
  }

  void bitnami() {
    DatabaseUrl url{get("POSTGRESQL_USERNAME", "postgres"), get("POSTGRESQL_PASSWORD"),
                    get("PGBOUNCER_DATABASE", "postgres")};
    if (!is_mounted(kBitnamiUsers)) add_bitnami_logins(url);
    if (uses_file(kBitnamiIni)) return;

    setup_.set("listen_addr", "0.0.0.0");
    setup_.set("auth_type", "scram-sha-256");
    setup_.set("admin_users", text::quoted(url.user, '"'));
    setup_.set("ignore_startup_parameters", "extra_float_digits");
    setup_.set("server_tls_sslmode", "disable");
    if (access("/tmp", W_OK) != 0) setup_.set("unix_socket_dir", "");
    if (is_mounted(kBitnamiUsers)) setup_.set("auth_file", kBitnamiUsers);
    add_bitnami_databases(std::move(url));
    copy_settings("PGBOUNCER_");
    for (const auto& [variable, setting] : Renames{{"PGBOUNCER_PORT", "listen_port"},
                                                   {"PGBOUNCER_LISTEN_ADDRESS", "listen_addr"},
                                                   {"PGBOUNCER_SOCKET_DIR", "unix_socket_dir"},
                                                   {"PGBOUNCER_SOCKET_MODE", "unix_socket_mode"},
                                                   {"PGBOUNCER_SOCKET_GROUP", "unix_socket_group"},
                                                   {"PGBOUNCER_LOG_FILE", "logfile"}}) {
      copy_setting(variable, setting);
    }
  }

 private:
  using Renames = std::initializer_list<std::pair<std::string, std::string>>;

  std::string get(std::string_view name, std::string_view fallback = {}) {
    return variables_.read_or(name, fallback, errors_);
  }

  bool is_on(const std::string& name) {
    const auto flag = values::parse_flag(get(name, "no"));
    if (!flag) errors_.push_back({name, 0, flag.error()});
    return flag.value_or(false);
  }

  // Both images write an ini file only if they are given none.
  bool uses_file(const char* usual) {
    if (setup_.file.empty() && is_mounted(usual)) setup_.file = usual;
    return !setup_.file.empty();
  }

  void copy_options(DatabaseUrl& url, Renames renames) {
    for (const auto& [variable, option] : renames) {
      if (std::string value = get(variable); !value.empty()) url.options[option] = std::move(value);
    }
  }

  void copy_setting(const std::string& variable, std::string_view setting) {
    if (variables_.has(variable)) setup_.set(setting, text::trim(get(variable)), {variable});
  }

  void copy_settings(std::string_view prefix) {
    for (const SettingSpec* spec : all_settings()) {
      if (prefix.empty() && std::ranges::count(kCommonNames, spec->name) > 0) continue;
      copy_setting(variable_name(prefix, spec->name), spec->name);
    }
  }

  void add_bitnami_logins(const DatabaseUrl& url) {
    setup_.add_login(url);
    const std::string list = get("PGBOUNCER_USERLIST");
    for (const auto& [user, secret] : parse_user_list(list, "PGBOUNCER_USERLIST", errors_))
      setup_.logins.push_back({user, secret, {}});
  }

  void add_bitnami_databases(DatabaseUrl url) {
    url.options["host"] = get("POSTGRESQL_HOST", "postgresql");
    copy_options(url, {{"POSTGRESQL_PORT", "port"}, {"PGBOUNCER_CONNECT_QUERY", "connect_query"}});
    if (url.dbname != "*") copy_options(url, {{"POSTGRESQL_DATABASE", "dbname"}});
    if (is_on("PGBOUNCER_SET_DATABASE_USER")) url.options["user"] = url.user;
    if (is_on("PGBOUNCER_SET_DATABASE_PASSWORD")) url.options["password"] = url.password;
    setup_.add_database(url, {"POSTGRESQL_HOST"});

    for (int number = 0;; ++number) {
      const Origin origin{"PGBOUNCER_DSN_" + std::to_string(number)};
      const std::string line = get(origin.file);
      if (line.empty()) return;
      std::string_view rest = line;
      const std::string name(text::trim(text::take_until(rest, "=")));
      if (rest.empty()) return errors_.push_back(origin.problem("expected name=host=... port=..."));
      setup_.beneath.push_back({IniSection::Databases, name, std::string(rest.substr(1)), origin});
    }
  }

  Setup& setup_;
  const Variables& variables_;
  Problems& errors_;
};

}  // namespace

bool imitate_other_image(Setup& setup, const Variables& variables, Problems& errors) {
  const auto named = values::parse_keyword<Image>(
      variables.read_or(kImitateVariable, "none", errors), kImageNames);
  if (!named) errors.push_back({std::string(kImitateVariable), 0, named.error()});
  const Image image =
      named == Image::Auto ? guess_image(setup, variables) : named.value_or(Image::None);
  Imitation imitation(setup, variables, errors);
  if (image == Image::Edoburu) imitation.edoburu();
  if (image == Image::Bitnami) imitation.bitnami();
  // The operator's exporter takes at most the 23 columns of PgBouncer 1.25.
  if (image == Image::CloudNativePg) setup.set("stats_login_counts", "0");
  return image != Image::None;
}

}  // namespace cistern
