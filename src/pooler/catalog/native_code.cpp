#include "pooler/catalog/native_code.h"

#include <algorithm>
#include <array>

namespace cistern {
namespace {

using namespace effect;

// The first row whose `prefix` begins the function's name decides.
struct Stateful {
  std::string_view extension;
  std::string_view prefix;
  Flags flags;
  std::string_view setting = {};
};
constexpr auto kStateful = std::to_array<Stateful>({
    {"dblink", "dblink_connect", kLinks},
    {"dblink", "dblink_disconnect", kLinks},
    {"http", "http_set_curlopt", kPrivateState},
    {"hypopg", "hypopg_create_index", kPrivateState},
    {"hypopg", "hypopg_hide_index", kPrivateState},
    {"isn", "isn_weak", kPrivateState},
    {"pg_trgm", "set_limit", 0, "pg_trgm.similarity_threshold"},
    {"pg_variables", "pgv_set", kPrivateState},
    {"pg_variables", "pgv_insert", kPrivateState},
    {"set_user", "set_session_auth", kPrivateState},
    {"set_user", "set_user", kPrivateState},
    {"tablefunc", "crosstab", kOpaque},
    {"tablefunc", "connectby", kOpaque},
    {"xml2", "xpath_table", kOpaque},
    {"autoinc", "autoinc", kAnySequence},
    {"refint", "check_", kOpaque},
});

// Extensions whose other functions in C leave nothing in a session.
constexpr auto kStateless = std::to_array<std::string_view>({
    "address_standardizer",
    "amcheck",
    "bloom",
    "btree_gin",
    "btree_gist",
    "cistern_cache",
    "citext",
    "cube",
    "dblink",
    "dict_int",
    "dict_xsyn",
    "earthdistance",
    "file_fdw",
    "fuzzystrmatch",
    "hstore",
    "http",
    "hypopg",
    "insert_username",
    "intarray",
    "isn",
    "lo",
    "ltree",
    "moddatetime",
    "pageinspect",
    "pg_buffercache",
    "pg_freespacemap",
    "pg_prewarm",
    "pg_stat_statements",
    "pg_surgery",
    "pg_trgm",
    "pg_variables",
    "pg_visibility",
    "pg_walinspect",
    "pgcrypto",
    "pgrowlocks",
    "pgstattuple",
    "postgis",
    "postgis_raster",
    "postgis_sfcgal",
    "postgis_topology",
    "postgres_fdw",
    "seg",
    "sslinfo",
    "tablefunc",
    "tcn",
    "tsm_system_rows",
    "tsm_system_time",
    "unaccent",
    "uuid-ossp",
    "vector",
    "xml2",
});

// Returns whether it is in kStateful. With no extension, it may be any's under another name.
bool add_listed_effects(const NativeFunction& function, SqlEffects& effects) {
  const auto found = std::ranges::find_if(kStateful, [&](const Stateful& each) {
    const bool by_name = function.name.starts_with(each.prefix);
    return function.extension.empty() ? by_name || function.symbol.starts_with(each.prefix)
                                      : by_name && function.extension == each.extension;
  });
  if (found == kStateful.end()) return false;
  effects.flags |= found->flags | kRunsCode;
  if (!found->setting.empty()) effects.add_setting(std::string(found->setting), false, true);
  return true;
}

}  // namespace

void add_native_effects(const NativeFunction& function, SqlEffects& effects) {
  const bool is_known = std::ranges::find(kStateless, function.extension) != kStateless.end();
  if (function.is_volatile) effects.flags |= kWrites;
  if (!function.is_immutable && !is_known) effects.flags |= kHostBound;
  // Another name for the built-in function.
  if (function.symbol == "set_config_by_name" || function.symbol == "setseed") {
    effects.flags |= kUntraceable;
  }
  if (add_listed_effects(function, effects) && !function.extension.empty()) return;
  if (is_known) return;
  effects.flags |= function.is_volatile ? kOpaque : kRunsCode;
}

// Applications have a set_user() of their own. A namesake of any other is likely to call it.
void add_effects_of_name(std::string_view name, bool is_taken, SqlEffects& effects) {
  const bool is_exact = name == "set_user" || name == "set_user_u" || name == "set_session_auth" ||
                        name == "set_limit";
  if (!name.starts_with("set_") || (is_exact && !is_taken))
    add_listed_effects({name, {}, {}, true}, effects);
}

}  // namespace cistern
