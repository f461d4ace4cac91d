#include "pooler/session/rewrites.h"

#include <fmt/format.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/session/process_registry.h"
#include "pooler/session/settings_sql.h"
#include "pooler/sql/create_tracker.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using sql_tokens::is_any_of;

struct BlockRestorer {
  enum class Level : std::uint8_t { Request, Block, Executed };

  std::optional<std::string> edit(std::string_view sql, Level level) const {
    SqlEditor editor(sql, dialect);
    for (std::size_t at = 0; at < editor.size(); ++at) {
      if (is_code(editor, at, level)) {
        edit_dollar_string(editor, at, [&](std::string_view code, std::string_view) {
          return edit(code, level == Level::Request ? Level::Block : Level::Executed);
        });
      }
      const Token& before = editor[at - 1];
      const bool begins =
          at == 0 || before.is(';') || is_any_of(before, {"begin", "then", "else", "loop"});
      if (level == Level::Request || !begins || !is_any_of(editor[at], {"set", "reset"})) continue;
      std::size_t last = at;
      while (editor[last + 1] && !editor[last + 1].is(';')) ++last;
      const SqlLexer rest(editor.text(at + 1, last), dialect.standard_strings);
      const std::string more =
          restores(editor[at].is("set") ? read_set(rest) : read_reset(rest), level);
      if (!more.empty()) editor.replace(at, last, std::string(editor.text(at, last)) + more);
      at = last;
    }
    return editor.result();
  }

  // The whole body of a DO in PL/pgSQL, or all that an EXECUTE in that runs.
  static bool is_code(const SqlEditor& editor, std::size_t at, Level level) {
    if (editor[at].kind != TokenKind::DollarString) return false;
    if (editor[at + 1] && !editor[at + 1].is(';') && !editor[at + 2].is("plpgsql")) return false;
    if (level != Level::Request) return level == Level::Block && editor[at - 1].is("execute");
    return editor[at - (editor[at - 1].is("plpgsql") ? 3 : 1)].is("do");
  }

  std::string restores(const SettingCommand& command, Level level) const {
    if (!command.to_default || command.target == SettingCommand::Target::Computed) return {};
    std::string sql;
    for (std::string& restore :
         restore_sql(startup, command.name, {command.local, may_call_set_config})) {
      if (level == Level::Block && restore.starts_with("SELECT")) restore.replace(0, 6, "PERFORM");
      // A dollar could end the block.
      if (!restore.contains('$')) sql += "; " + restore;
    }
    return sql;
  }

  const Dialect& dialect;
  const Parameters& startup;
  bool may_call_set_config;
};

std::string own_statements_sql(const ClientSession& client, const ServerSession& server) {
  // Any other that SQL prepared before this transaction was left by code that ran for someone else.
  std::string known = "''";
  for (const std::string& name : server.baseline.statements) known += ", " + dollar_quote(name);
  std::string made = "(NULL::pg_catalog.text, NULL::pg_catalog.text)";
  for (const auto& [name, statement] : client.statements) {
    if (statement->source.empty()) continue;
    made += fmt::format(", ({}, {})", dollar_quote(name), dollar_quote(statement->source));
    known += ", " + dollar_quote(name);
  }
  return fmt::format(
      "(SELECT p.name, COALESCE(v.source, p.statement) AS statement, p.prepare_time,"
      " p.parameter_types{}, p.from_sql OR v.name IS NOT NULL AS from_sql{}"
      " FROM pg_catalog.pg_prepared_statements p LEFT JOIN (VALUES {}) v (name, source)"
      " ON v.name = p.name AND NOT p.from_sql WHERE NOT pg_catalog.starts_with(p.name, '{}')"
      " AND (NOT p.from_sql OR p.prepare_time >= pg_catalog.now() OR p.name IN ({})))",
      server.version >= 16 ? ", p.result_types" : "",
      server.version >= 14 ? ", p.generic_plans, p.custom_plans" : "", made, kOwnPrefix, known);
}

// A parameter of a Bind as an integer, from 1.
std::optional<std::int64_t> bound_integer(std::string_view fields, int number) {
  Reader reader(fields);
  const std::size_t formats = reader.u16();
  Reader codes(reader.bytes(2 * formats));
  if (number < 1 || number > reader.u16()) return std::nullopt;
  std::optional<std::string_view> value;
  bool binary = false;
  for (int at = 1; at <= number; ++at) {
    value = reader.value();
    if (std::cmp_less_equal(at, formats)) binary = codes.u16() == 1;
  }
  if (!value || !reader.ok()) return std::nullopt;
  if (!binary) return text::whole_number<std::int64_t>(text::trim(*value));
  if (value->size() != 4 && value->size() != 8) return std::nullopt;
  return load_u32(value->end() - 4);
}

// The argument that begins at `at`, if it is a constant or a parameter and perhaps a cast.
std::optional<std::int64_t> integer_argument(const SqlEditor& editor, std::size_t at,
                                             std::optional<std::string_view> bind) {
  const Token& token = editor[at];
  std::size_t after = at + 1;
  while (editor[after].is(':') || editor[after].is('.') || editor[after].kind == TokenKind::Word)
    ++after;
  if (!editor[after].is(')') && !editor[after].is(',')) return std::nullopt;
  if (token.kind == TokenKind::Parameter) {
    const int number = text::whole_number<int>(token.text.substr(1)).value_or(0);
    return bind ? bound_integer(*bind, number) : std::nullopt;
  }
  return text::whole_number<std::int64_t>(
      token.kind == TokenKind::String ? sql_tokens::unquote(token) : std::string(token.text));
}

// The places of its first token, its name and its closing parenthesis.
struct Call {
  std::size_t start;
  std::size_t name;
  std::size_t end;
};

std::optional<Call> lone_call(const SqlEditor& editor) {
  const std::size_t start = editor[1].is('*') && editor[2].is("from") ? 3 : 1;
  const std::size_t name = editor[start + 1].is('.') ? start + 2 : start;
  const auto end = editor.closing(name + 1);
  if (!editor[0].is("select") || editor.built_in_start(name) != start || !end) return std::nullopt;
  std::size_t after = *end + 1;
  if (editor[after].is("as")) ++after;
  if (sql_tokens::is_name(editor[after])) ++after;
  while (editor[after].is(';')) ++after;
  return editor[after] ? std::nullopt : std::optional(Call{start, name, *end});
}

// PostgreSQL's own rule. Only a superuser may truncate a catalog, whatever has been granted, and
// asking that needs no right to read pg_roles.
std::string may_signal_sql(const ProcessRegistry::Process& target) {
  return fmt::format(
      "CASE WHEN pg_catalog.has_table_privilege('pg_catalog.pg_authid', 'TRUNCATE') THEN true"
      " WHEN pg_catalog.has_table_privilege({0}, 'pg_catalog.pg_authid', 'TRUNCATE') THEN false"
      " ELSE pg_catalog.pg_has_role({0}, 'USAGE')"
      " OR pg_catalog.pg_has_role('pg_signal_backend', 'USAGE') END",
      quote_literal(*target.user));
}

}  // namespace

bool runs_at_once(const Token& first) {
  return first.is('(') ||
         is_any_of(first, {"select", "insert", "update", "delete", "merge", "with", "values",
                           "table", "call", "execute", "declare", "copy", "explain"});
}

std::string case_sql(std::string_view whens, std::string_view call, std::string_view type) {
  return fmt::format("CAST(CASE {} ELSE {} END AS pg_catalog.{})", whens, call, type);
}

void edit_dollar_string(SqlEditor& editor, std::size_t at, const CodeEdit& edit) {
  const std::string_view whole = editor.text(at, at);
  const std::string_view tag = whole.substr(0, whole.find('$', 1) + 1);
  if (whole.size() < 2 * tag.size()) return;
  const auto body = edit(whole.substr(tag.size(), whole.size() - 2 * tag.size()), tag);
  if (body) editor.replace(at, at, fmt::format("{0}{1}{0}", tag, *body));
}

std::optional<std::string> show_own_statements(std::string_view sql, const Dialect& dialect,
                                               const ClientSession& client,
                                               const ServerSession& server) {
  SqlEditor editor(sql, dialect);
  Token first;
  CreateTracker creation;
  for (std::size_t at = 0; at < editor.size(); ++at) {
    creation.see(editor[at]);
    if (creation.is_open()) continue;
    if (at == 0 || editor[at - 1].is(';')) first = editor[at];
    const auto start = editor.built_in_start(at);
    if (!editor.is_name(at, "pg_prepared_statements") || !start || !runs_at_once(first)) continue;
    const Token& before = editor[*start - 1];
    const Token& after = editor[at + 1];
    if (after.is('.') || !(is_any_of(before, {"from", "join", "table"}) || before.is(',')))
      continue;
    const bool has_alias =
        sql_tokens::is_name(after) &&
        !is_any_of(after,
                   {"where",  "order", "group",     "having", "limit", "offset", "fetch", "for",
                    "window", "union", "intersect", "except", "join",  "inner",  "left",  "right",
                    "full",   "cross", "natural",   "on",     "using", "from"});
    const std::string rows =
        own_statements_sql(client, server) + (has_alias ? "" : " pg_prepared_statements");
    before.is("table") ? editor.replace(*start - 1, at, "SELECT * FROM " + rows)
                       : editor.replace(*start, at, rows);
  }
  return editor.result();
}

std::optional<std::string> restore_in_blocks(std::string_view sql, const Dialect& dialect,
                                             const Parameters& startup, bool may_call_set_config) {
  return BlockRestorer{dialect, startup, may_call_set_config}.edit(sql,
                                                                   BlockRestorer::Level::Request);
}

bool is_lone_call(std::string_view sql) { return lone_call(SqlEditor(sql, {})).has_value(); }

std::optional<ProcessCall> rewrite_process_call(std::string_view sql,
                                                std::optional<std::string_view> bind,
                                                bool in_transaction, const Conversation& talk) {
  SqlEditor editor(sql, talk.dialect());
  const auto found = lone_call(editor);
  if (!found) return std::nullopt;
  const std::size_t start = found->start;
  const std::size_t name = found->name;
  const std::size_t end = found->end;
  const std::uint32_t own_pid = talk.client->pid;
  const auto answer = [&](std::string_view whens, std::string_view type) {
    editor.replace(start, end, case_sql(whens, editor.text(start, end), type));
    return ProcessCall{editor.result().value_or("")};
  };
  if (editor.is_name(name, "pg_backend_pid")) {
    if (in_transaction || own_pid == 0) return std::nullopt;
    return answer(fmt::format("WHEN true THEN {}", own_pid), "int4");
  }
  const bool terminates = editor.is_name(name, "pg_terminate_backend");
  const auto pid = integer_argument(editor, name + 2, bind);
  if ((!terminates && !editor.is_name(name, "pg_cancel_backend")) || !pid ||
      !std::in_range<std::uint32_t>(*pid)) {
    return std::nullopt;
  }
  // With a timeout that is null or negative, PostgreSQL signals nobody.
  std::size_t comma = name + 2;
  while (comma < end && !editor[comma].is(',')) ++comma;
  if (comma < end && integer_argument(editor, comma + 1, bind).value_or(-1) < 0)
    return std::nullopt;
  if (*pid == own_pid) {
    return answer(
        fmt::format("WHEN true THEN {}(pg_catalog.pg_backend_pid())", editor.text(start, name)),
        "bool");
  }
  const auto caller = talk.server.pool->processes.find(own_pid);
  const auto target = talk.server.pool->processes.find(*pid);
  if (!target || (caller && caller->cluster != target->cluster)) return std::nullopt;
  // The call itself never runs, but stays in the plan, so that the right to make it is checked.
  ProcessCall call = answer(
      fmt::format("WHEN 1 / ({})::pg_catalog.int4 = 1 THEN true", may_signal_sql(*target)), "bool");
  call.signal = {static_cast<std::uint32_t>(*pid), terminates};
  return call;
}

}  // namespace cistern
