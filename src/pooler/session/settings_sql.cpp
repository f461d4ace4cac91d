#include "pooler/session/settings_sql.h"

#include <fmt/format.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

namespace cistern {
namespace {

// Those whose values SET takes as a list of names, and quotes.
bool is_list_of_names(std::string_view name) {
  return name == "search_path" || name == "temp_tablespaces" ||
         name == "session_preload_libraries" || name == "local_preload_libraries";
}

bool is_plain_word(std::string_view value) {
  return !value.empty() && (value[0] < '0' || value[0] > '9') &&
         value.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string_view::npos;
}

// A list of names as SET takes it. Only a library's name keeps its letter case without quotes.
std::string split_names(std::string_view list, bool folds) {
  std::vector<std::string> names;
  do {
    list = text::trim(list);
    std::string name;
    if (list.starts_with('"')) {
      name = text::take_quoted(list).value_or("");
      text::take_until(list, ",");
    } else {
      name = text::trim(text::take_until(list, ","));
      if (folds) name = text::to_lower(name);
    }
    names.push_back(quote_literal(name));
    list.remove_prefix(std::min<std::size_t>(1, list.size()));
  } while (!list.empty());
  return fmt::format("{}", fmt::join(names, ", "));
}

// An identifier is cut to length, and is in the client's encoding.
bool can_be_named(std::string_view name) {
  return is_ascii(name) && std::ranges::all_of(text::split(name, '.'), [](std::string_view part) {
           return !part.empty() && part.size() <= kMaxNameLength;
         });
}

std::string set_config_sql(std::string_view name, std::string_view value_sql, bool local) {
  return fmt::format("SELECT pg_catalog.set_config({}, {}, {})", quote_literal(name), value_sql,
                     local);
}

}  // namespace

bool reveals_client(const Parameters& settings) {
  effect::Flags flags = 0;
  settings.for_each([&](std::string_view name, auto) { flags |= effect_of_setting(name); });
  return (flags & (effect::kAffectsPlans | effect::kMovesNames)) != 0;
}

std::string quote_setting(std::string_view name) {
  std::string quoted;
  for (const std::string_view part : text::split(name, '.')) {
    quoted += (quoted.empty() ? "" : ".") + quote_identifier(part);
  }
  return quoted;
}

void add_set_sql(std::string_view name, std::string_view value, SetOptions options,
                 std::vector<std::string>& statements) {
  const bool is_list = is_list_of_names(name);
  if (!can_be_named(name) || (is_list && options.may_call_set_config && !is_plain_word(value))) {
    return statements.push_back(set_config_sql(name, quote_literal(value), options.local));
  }
  const std::string set =
      fmt::format("SET {}{} TO ", options.local ? "LOCAL " : "", quote_setting(name));
  // A DateStyle such as "ISO" keeps the order of day and month that it finds.
  if (name == "datestyle") statements.push_back(set + "DEFAULT");
  statements.push_back(
      set + (is_list ? split_names(value, !name.ends_with("libraries")) : quote_literal(value)));
}

std::string reset_sql(std::string_view name) {
  return can_be_named(name) ? "RESET " + quote_setting(name) : set_config_sql(name, "NULL", false);
}

std::vector<std::string> restore_sql(const Parameters& startup, std::string_view name,
                                     SetOptions options) {
  std::vector<std::string> statements;
  startup.for_each([&](std::string_view held, std::string_view value) {
    if (name.empty() ? !is_identity_setting(held) : held == name) {
      add_set_sql(held, value, options, statements);
    }
  });
  const auto role = name == "session_authorization" ? startup.find("role") : std::nullopt;
  if (role) add_set_sql("role", *role, options, statements);
  return statements;
}

// The server's list omits the role.
std::string restore_if_reset_sql(const std::vector<LostSetting>& settings) {
  std::vector<std::string> rows;
  rows.reserve(settings.size());
  for (const auto& [name, value, local] : settings)
    rows.push_back(fmt::format("({}, {}, {})", quote_literal(name), quote_literal(value), local));
  return "DO " + quote_literal(fmt::format(
                     "DECLARE r record; BEGIN FOR r IN SELECT t.* FROM (VALUES {}) t (n, v, l)"
                     " LEFT JOIN pg_catalog.pg_show_all_settings() s ON n = pg_catalog.lower(name)"
                     " WHERE COALESCE(source <> 'session', pg_catalog.current_setting(n, true) = "
                     "'none') LOOP"
                     " BEGIN PERFORM pg_catalog.set_config(r.n, r.v, r.l);"
                     " EXCEPTION WHEN insufficient_privilege THEN END; END LOOP;"
                     " EXCEPTION WHEN insufficient_privilege THEN END",
                     fmt::join(rows, ", ")));
}

}  // namespace cistern
