#include "pooler/session/probe_sql.h"

#include <fmt/format.h>

#include <algorithm>

namespace cistern {
namespace {

constexpr std::string_view kNoBytes = "NULL::pg_catalog.bytea";

// Settings and channels travel in the server's encoding, as a startup packet gives them and as an
// escaped literal takes them. Statements travel in the client's, as its own SQL does.
std::string server_bytes(std::string_view text) {
  return fmt::format("pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding())", text);
}

// Of the custom setting `n`. Only a reset tells its default.
std::string custom_value(const std::vector<std::string>& if_changed) {
  constexpr std::string_view kValue = "pg_catalog.current_setting(n, true)";
  if (if_changed.empty()) return std::string(kValue);
  return fmt::format(
      "CASE WHEN {0} IS NULL OR n NOT IN ({1}) THEN {0}"
      " ELSE NULLIF({0}, pg_catalog.set_config(n, NULL, true)) END",
      kValue, fmt::join(if_changed, ", "));
}

std::string settings_probe(bool every, const AskedSettings& settings, int server_version) {
  std::vector<std::string> asked;
  for (const std::string& name : settings.names) {
    if (!every || is_custom_setting(name))
      asked.push_back(fmt::format("({})", quote_literal(name)));
  }
  if (!every) {
    return fmt::format("SELECT 's', {}, {}, {} FROM (VALUES {}) v(n)", server_bytes("n"),
                       server_bytes("pg_catalog.current_setting(n, true)"), kNoBytes,
                       fmt::join(asked, ", "));
  }
  std::vector<std::string> if_changed;
  for (const std::string& name : settings.if_changed) {
    if (std::ranges::count(settings.names, name) > 0) continue;
    asked.push_back(fmt::format("({})", if_changed.emplace_back(quote_literal(name))));
  }
  asked.emplace_back("('role'), ('session_authorization')");
  // One that needs a superuser and is back at its default need not travel.
  const std::string_view is_denied =
      " AND NOT pg_catalog.has_parameter_privilege(SESSION_USER, name, 'SET')";
  const std::string unless_undone =
      fmt::format(" AND NOT (context = 'superuser' AND setting = reset_val{})", is_denied);
  // The server's list has the last word on a name that it knows; it omits custom names and the
  // role.
  return fmt::format(
      "SELECT CASE WHEN context = 'superuser'{} THEN 'S' ELSE 's' END, {}, {}, {}"
      " FROM pg_catalog.pg_show_all_settings() s FULL JOIN (VALUES {}) v(n)"
      " ON n = pg_catalog.lower(name)"
      " WHERE name IS NULL OR (source = 'session' AND context IN ('user', 'superuser') AND name"
      " NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable'){})",
      server_version >= 15 ? is_denied : "", server_bytes("COALESCE(name, n)"),
      server_bytes(fmt::format("COALESCE(setting, {})", custom_value(if_changed))), kNoBytes,
      fmt::join(asked, ", "), server_version >= 15 ? unless_undone : "");
}

constexpr std::string_view kStatementsProbe =
    "SELECT CASE WHEN from_sql THEN 'q' ELSE 'p' END, pg_catalog.textsend(name),"
    " pg_catalog.textsend(statement),"
    " pg_catalog.int2send(pg_catalog.cardinality(parameter_types)::pg_catalog.int2) || COALESCE(("
    "SELECT pg_catalog.string_agg(pg_catalog.oidsend(t::pg_catalog.oid), '' ORDER BY i)"
    " FROM pg_catalog.unnest(parameter_types) WITH ORDINALITY u(t, i)), '')"
    " FROM pg_catalog.pg_prepared_statement() WHERE NOT pg_catalog.starts_with(name, '_cistern_')";

// The FROM clause that has a row for each.
std::string_view rows_of(effect::Flags kind) {
  // Objects of every kind depend on their schema, and this look-up has an index. The sequence that
  // restores lastval is not the client's.
  if (kind == effect::kTempObjects) {
    return "pg_catalog.pg_depend d WHERE refclassid = "
           "'pg_catalog.pg_namespace'::pg_catalog.regclass"
           " AND refobjid = pg_catalog.pg_my_temp_schema() AND refobjid <> 0"
           " AND objid IS DISTINCT FROM pg_catalog.to_regclass('pg_temp._cistern_lastval')";
  }
  if (kind == effect::kHeldCursors) return "pg_catalog.pg_cursor() WHERE is_holdable";
  return "pg_catalog.pg_lock_status() WHERE locktype = 'advisory'"
         " AND pid = pg_catalog.pg_backend_pid()";
}

constexpr std::string_view kOwnTableName =
    "(SELECT pg_catalog.textsend(relname) FROM pg_catalog.pg_class c WHERE c.oid = objid"
    " AND classid = c.tableoid AND relkind = 'r'"
    " AND pg_catalog.pg_get_userbyid(relowner) = CURRENT_USER AND NOT EXISTS (SELECT"
    " FROM pg_catalog.pg_depend o WHERE o.classid = d.classid AND o.objid = d.objid"
    " AND o.refobjid <> d.refobjid))";

std::string tables_with_rows() {
  return fmt::format(
      "{} AND (SELECT pg_catalog.pg_relation_size(c.oid) > 0 FROM pg_catalog.pg_class c"
      " WHERE c.oid = objid AND classid = c.tableoid AND relkind = 'r')",
      rows_of(effect::kTempObjects));
}

std::string objects_probe(ProbeRow::Kind row, effect::Flags kind, std::string_view name) {
  return fmt::format("(SELECT '{0}', {1}, {2}, {2} FROM {3} LIMIT 1000)", static_cast<char>(row),
                     name, kNoBytes, rows_of(kind));
}

}  // namespace

constexpr std::string_view kTempSchemaProbe =
    "SELECT 't'::pg_catalog.text, NULL, NULL, NULL WHERE pg_catalog.pg_my_temp_schema() <> 0";

// Only an error tells that there is no unnamed connection. What cannot be asked may have one.
constexpr std::string_view kLinksProbe =
    "DO $$ DECLARE s pg_catalog.regnamespace; names pg_catalog.text[]; BEGIN SELECT pronamespace"
    " INTO STRICT s FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=)"
    " 'dblink_get_connections' AND prolang OPERATOR(pg_catalog.=) 13::pg_catalog.oid;"
    " EXECUTE pg_catalog.format('SELECT %s.dblink_get_connections()', s) INTO names;"
    " IF names IS NULL THEN EXECUTE pg_catalog.format('SELECT %s.dblink_exec(%L)', s, ''); END IF;"
    " RAISE INFO '_cistern_link'; EXCEPTION WHEN connection_does_not_exist THEN"
    " WHEN insufficient_privilege THEN RAISE INFO '_cistern_hidden_link';"
    " WHEN OTHERS THEN RAISE INFO '_cistern_link'; END $$";

std::string temp_rows_probe() {
  return "SELECT 't'::pg_catalog.text, NULL, NULL, NULL FROM " + tables_with_rows();
}

std::string no_temp_rows_sql() {
  return "SELECT 1 / (pg_catalog.count(*) = 0)::pg_catalog.int4 FROM " + tables_with_rows();
}

std::string probe_sql(effect::Flags flags, const AskedSettings& settings, int server_version) {
  using enum ProbeRow::Kind;
  using namespace effect;
  std::vector<std::string> parts;
  const bool every_setting = (flags & kAnySetting) != 0;
  if (every_setting || ((flags & kNamedSettings) != 0 && !settings.names.empty())) {
    parts.push_back(settings_probe(every_setting, settings, server_version));
  }
  if ((flags & kStatements) != 0) parts.emplace_back(kStatementsProbe);
  if ((flags & kChannels) != 0) {
    parts.push_back(
        fmt::format("SELECT 'l', {0}, {1}, {1} FROM pg_catalog.pg_listening_channels() c",
                    server_bytes("c"), kNoBytes));
  }
  if ((flags & kTempObjects) != 0) {
    parts.push_back(objects_probe(TempObject, kTempObjects, kOwnTableName));
  }
  if ((flags & kAdvisoryLocks) != 0) {
    parts.push_back(objects_probe(AdvisoryLock, kAdvisoryLocks, kNoBytes));
  }
  if ((flags & kHeldCursors) != 0)
    parts.push_back(objects_probe(HeldCursor, kHeldCursors, kNoBytes));
  return fmt::format("{}", fmt::join(parts, " UNION ALL "));
}

std::string count_check_sql(effect::Flags kind, std::size_t count) {
  return fmt::format("SELECT 1 / (pg_catalog.count(*) = {})::pg_catalog.int4 FROM {}", count,
                     rows_of(kind));
}

void drop_default_identity(Parameters& probed, std::string_view login_user, bool role_was_set) {
  if (!role_was_set && probed.find("role") == "none") probed.erase("role");
  if (probed.find("session_authorization") == login_user) probed.erase("session_authorization");
}

std::optional<ProbeRow> read_probe_row(std::string_view data_row_body) {
  Reader reader(data_row_body);
  if (reader.u16() != 4) return std::nullopt;
  const auto kind = reader.value();
  const auto name = reader.value();
  const auto value = reader.value();
  const auto types = reader.value();
  if (!reader.ok() || !kind || kind->size() != 1) return std::nullopt;
  const ProbeRow row{static_cast<ProbeRow::Kind>(kind->front()), name.value_or(""),
                     value.value_or(""), types.value_or("")};
  // A name that is no setting has no value.
  if (row.kind == ProbeRow::Kind::Setting && !value) return std::nullopt;
  return row;
}

}  // namespace cistern
