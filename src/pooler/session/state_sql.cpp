#include "pooler/session/state_sql.h"

#include <fmt/format.h>

#include <utility>
#include <vector>

#include "pooler/session/sql_effects.h"

namespace cistern {
namespace {

// Calls to set_config, which run in the order of the select list.
class SetConfigList {
 public:
  // Without a value, the setting is reset.
  void add(std::string_view name, std::optional<std::string_view> value, bool local = false) {
    const std::string quoted = quote_literal(name);
    const auto call = [&](std::string_view to) {
      return fmt::format("pg_catalog.set_config({}, {}, {})", quoted, to, local);
    };
    // A DateStyle such as "ISO" keeps the order of day and month that it finds.
    if (value && name == "datestyle") add_column(call("NULL"));
    if (value != "" || !is_custom_setting(name)) {
      return add_column(call(value ? quote_literal(*value) : "NULL"));
    }
    // An extension's setting that was reset reads as empty until its library is loaded, after which
    // an empty value may be invalid.
    add_column(
        fmt::format("CASE WHEN {} = '' THEN '' WHEN NOT EXISTS (SELECT FROM pg_catalog.pg_settings"
                    " WHERE name = {} AND vartype <> 'string') THEN {} END",
                    call("NULL"), quoted, call("''")));
  }
  std::string take() { return std::move(sql_); }

 private:
  void add_column(std::string_view expression) {
    sql_ += sql_.empty() ? fmt::format("SELECT {} AS {}", expression, kRestoreColumn)
                         : fmt::format(", {}", expression);
  }

  std::string sql_;
};

// Settings and channels travel in the server's encoding, as a startup packet gives them and as an
// escaped literal takes them. Statements travel in the client's, as its own SQL does.
std::string setting_row(std::string_view name, std::string_view value) {
  return fmt::format(
      "SELECT 's', pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding()),"
      " pg_catalog.convert_to({}, pg_catalog.getdatabaseencoding()), NULL::pg_catalog.bytea",
      name, value);
}

std::string settings_probe(bool every, std::span<const std::string> names) {
  std::vector<std::string> asked;
  for (const std::string& name : names) {
    if (!every || is_custom_setting(name))
      asked.push_back(fmt::format("({})", quote_literal(name)));
  }
  if (!every) {
    return fmt::format("{} FROM (VALUES {}) v(n)",
                       setting_row("n", "pg_catalog.current_setting(n, true)"),
                       fmt::join(asked, ", "));
  }
  asked.emplace_back("('role'), ('session_authorization')");
  // pg_settings has the last word on a name that it knows; it omits custom names and the role.
  return fmt::format(
      "{} FROM pg_catalog.pg_settings s FULL JOIN (VALUES {}) v(n) ON n = pg_catalog.lower(name)"
      " WHERE name IS NULL OR (source = 'session' AND context IN ('user', 'superuser') AND name"
      " NOT IN ('transaction_isolation', 'transaction_read_only', 'transaction_deferrable'))",
      setting_row("COALESCE(name, n)", "COALESCE(setting, pg_catalog.current_setting(n, true))"),
      fmt::join(asked, ", "));
}

constexpr std::string_view kStatementsProbe =
    "SELECT CASE WHEN from_sql THEN 'q' ELSE 'p' END, pg_catalog.textsend(name),"
    " pg_catalog.textsend(statement),"
    " pg_catalog.int2send(pg_catalog.cardinality(parameter_types)::pg_catalog.int2) || COALESCE(("
    "SELECT pg_catalog.string_agg(pg_catalog.oidsend(t::pg_catalog.oid), '' ORDER BY i)"
    " FROM pg_catalog.unnest(parameter_types) WITH ORDINALITY u(t, i)), '')"
    " FROM pg_catalog.pg_prepared_statements WHERE NOT pg_catalog.starts_with(name, '_cistern_')";

constexpr std::string_view kChannelsProbe =
    "SELECT 'l', pg_catalog.convert_to(c, pg_catalog.getdatabaseencoding()),"
    " NULL::pg_catalog.bytea, NULL::pg_catalog.bytea FROM pg_catalog.pg_listening_channels() c";

std::string existence_probe(ProbeRow::Kind kind, std::string_view rows) {
  return fmt::format("SELECT '{0}', {1}, {1}, {1} WHERE EXISTS (SELECT FROM pg_catalog.{2})",
                     static_cast<char>(kind), "NULL::pg_catalog.bytea", rows);
}

}  // namespace

std::string quote_literal(std::string_view text) {
  std::string quoted = "E'";
  for (const unsigned char c : text) {
    if (c < ' ' || c > '~') {
      quoted += fmt::format("\\x{:02x}", c);
    } else {
      quoted.append(c == '\'' || c == '\\' ? 2 : 1, static_cast<char>(c));
    }
  }
  return quoted + '\'';
}

std::string quote_identifier(std::string_view name) {
  std::string quoted = "\"";
  for (const char c : name) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string settings_change_sql(const Parameters& from, const Parameters& to, bool role_first) {
  if (from == to) return {};
  SetConfigList list;
  const auto add_identity = [&] {
    for (const std::string_view name : {"session_authorization", "role"}) {
      if (const auto value = to.find(name)) list.add(name, value);
    }
  };
  for (const std::string_view name : {"session_authorization", "role"}) {
    if (from.find(name)) list.add(name, std::nullopt);
  }
  if (role_first) add_identity();
  from.for_each([&](std::string_view name, std::string_view) {
    if (!is_identity_setting(name) && !to.find(name)) list.add(name, std::nullopt);
  });
  to.for_each([&](std::string_view name, std::string_view value) {
    if (!is_identity_setting(name) && from.find(name) != value) list.add(name, value);
  });
  if (!role_first) add_identity();
  return list.take();
}

std::string restore_sql(const Parameters& startup, std::string_view name, bool local) {
  SetConfigList list;
  startup.for_each([&](std::string_view held, std::string_view value) {
    if (name.empty() ? !is_identity_setting(held) : held == name) list.add(held, value, local);
  });
  const auto role = name == "session_authorization" ? startup.find("role") : std::nullopt;
  if (role) list.add("role", role, local);
  return list.take();
}

std::string probe_sql(std::uint32_t flags, std::span<const std::string> names) {
  using Kind = ProbeRow::Kind;
  std::vector<std::string> parts;
  const bool every_setting = (flags & effect::kAnySetting) != 0;
  if (every_setting || ((flags & effect::kNamedSettings) != 0 && !names.empty())) {
    parts.push_back(settings_probe(every_setting, names));
  }
  if ((flags & effect::kStatements) != 0) parts.emplace_back(kStatementsProbe);
  if ((flags & effect::kChannels) != 0) parts.emplace_back(kChannelsProbe);
  if ((flags & effect::kTempObjects) != 0) {
    // Objects of every kind depend on their schema, and this look-up has an index.
    parts.push_back(existence_probe(
        Kind::TempObject,
        "pg_depend WHERE refclassid = 'pg_catalog.pg_namespace'::pg_catalog.regclass"
        " AND refobjid = pg_catalog.pg_my_temp_schema() AND refobjid <> 0"));
  }
  if ((flags & effect::kAdvisoryLocks) != 0) {
    parts.push_back(existence_probe(
        Kind::AdvisoryLock,
        "pg_locks WHERE locktype = 'advisory' AND pid = pg_catalog.pg_backend_pid()"));
  }
  if ((flags & effect::kHeldCursors) != 0) {
    parts.push_back(existence_probe(Kind::HeldCursor, "pg_cursors WHERE is_holdable"));
  }
  return fmt::format("{}", fmt::join(parts, " UNION ALL "));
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
