#include "pooler/config/setup.h"

#include <fmt/core.h>

#include <algorithm>

#include "pooler/config/other_images.h"
#include "pooler/config/setting_table.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::string_view kOwnPrefix = "CISTERN_";

// With no file there is no PgBouncer to agree with, so the defaults are those that suit most.
constexpr std::pair<std::string_view, std::string_view> kDefaultsForUrls[] = {
    {"listen_addr", "localhost"},  {"auth_type", "scram-sha-256"}, {"pool_mode", "transaction"},
    {"default_pool_size", "auto"}, {"max_client_conn", "5000"},
};

void start_from_urls(Setup& setup, const Variables& variables, Problems& errors) {
  const auto [urls, origin] = GivenUrls::read(variables, errors);
  for (const auto& [setting, value] : kDefaultsForUrls) setup.set(setting, value);
  const bool has_other_logins = variables.has("CISTERN_AUTH_TYPE") ||
                                variables.has("CISTERN_AUTH_FILE") ||
                                variables.has("CISTERN_AUTH_USER");
  for (const DatabaseUrl& url : urls) {
    setup.add_database(url, origin);
    // Listed with no password, the user would never be looked up.
    if (!url.password.empty() || !variables.has("CISTERN_AUTH_USER")) setup.add_login(url);
    if (!has_other_logins && (url.user.empty() || url.password.empty())) {
      errors.push_back(
          origin.problem("no client could log in: give a user and a password, as in "
                         "postgres://user:password@host/database, or set CISTERN_AUTH_FILE"));
    }
    if (!url.options.contains("host")) errors.push_back(origin.problem("the URL names no host"));
  }
}

void add_overrides(Setup& setup, const Variables& variables, Problems& errors) {
  for (const SettingSpec* spec : all_settings()) {
    const Origin origin{variable_name(kOwnPrefix, spec->name)};
    const auto value = variables.read(origin.file, errors);
    if (!value || spec->name == "conffile") continue;
    // A template makes an empty variable of one that it was not given.
    if (Settings scratch; value->empty() && !spec->parse(scratch, "")) continue;
    setup.overrides.push_back(
        {IniSection::Main, std::string(spec->name), std::string(text::trim(*value)), origin});
  }
}

void warn_of_unknown_variables(const Variables& variables, Problems& warnings) {
  for (const auto& entry : variables.all()) {
    std::string_view name = entry.first;
    if (!name.starts_with(kOwnPrefix) || name.starts_with("CISTERN_INSIGHTS_") ||
        name == kImitateVariable)
      continue;
    name.remove_prefix(kOwnPrefix.size());
    const std::string_view stem = name.ends_with("_FILE") ? name.substr(0, name.size() - 5) : name;
    if (find_setting(name) != nullptr || find_setting(stem) != nullptr) continue;
    warnings.push_back({entry.first, 0, "ignored, as it names no setting" + suggest_setting(name)});
  }
}

}  // namespace

Setup Setup::plan(std::string file, const Variables& variables, Findings& findings) {
  Problems& errors = findings.errors;
  Setup setup{.file = file.empty() ? variables.read_or("CISTERN_CONFFILE", "", errors)
                                   : std::move(file)};
  if (!imitate_other_image(setup, variables, errors) && setup.file.empty())
    start_from_urls(setup, variables, errors);
  const auto is_database = [](const IniEntry& each) {
    return each.section == IniSection::Databases;
  };
  if (errors.empty() && setup.file.empty() && std::ranges::none_of(setup.beneath, is_database)) {
    errors.push_back({.message =
                          "no configuration: name a file, or set "
                          "DATABASE_URL=postgres://user:password@host/database; see --help"});
  }
  add_overrides(setup, variables, errors);
  warn_of_unknown_variables(variables, findings.warnings);
  return setup;
}

void Setup::set(std::string_view setting, std::string_view value, const Origin& origin) {
  beneath.push_back({IniSection::Main, std::string(setting), std::string(value), origin});
}

void Setup::add_database(const DatabaseUrl& url, const Origin& origin) {
  beneath.push_back({IniSection::Databases, url.entry_name(), url.entry_options(), origin});
  for (const auto& [setting, value] : url.settings) set(setting, value, origin);
}

void Setup::add_login(const DatabaseUrl& url) {
  if (!url.user.empty()) logins.push_back({url.user, url.password, url.entry_name()});
}

GivenUrls GivenUrls::read(const Variables& variables, Problems& errors) {
  const bool several = variables.has("DATABASE_URLS");
  GivenUrls given{.origin = {several ? "DATABASE_URLS" : "DATABASE_URL"}};
  const auto fail = [&](std::string why) {
    errors.push_back(given.origin.problem(std::move(why)));
  };
  if (!variables.has(given.origin.file)) return given;
  const auto text = variables.read(given.origin.file, errors);
  if (!text) return given;
  if (text->empty()) {
    errors.push_back({given.origin.file + "_FILE", 0, "the file is empty"});
    return given;
  }
  for (const std::string& each : several ? split_urls(*text) : std::vector{*text}) {
    auto url = DatabaseUrl::parse(each);
    if (!url) {
      fail(url.error());
      continue;
    }
    if (url->password.empty()) url->password = variables.read_or("PGPASSWORD", "", errors);
    for (const DatabaseUrl& other : given.urls) {
      if (other.settings != url->settings)
        fail("the URLs must agree on sslmode and its like, which hold for all servers");
      if (other.dbname == url->dbname && other.options != url->options)
        fail(fmt::format("two URLs give different servers for \"{}\"", url->entry_name()));
      if (other.user == url->user && other.password != url->password)
        fail(fmt::format("two URLs give different passwords for \"{}\"", url->user));
    }
    given.urls.push_back(std::move(*url));
  }
  return given;
}

}  // namespace cistern
