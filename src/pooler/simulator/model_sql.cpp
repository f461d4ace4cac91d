#include "pooler/simulator/model_sql.h"

#include <algorithm>

#include "pooler/simulator/world.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {
namespace {

// Padded with End tokens, so that looking a few ahead is safe.
std::vector<Token> tokens_of(std::string_view sql) {
  std::vector<Token> tokens;
  tokens.reserve(32);
  SqlLexer lexer(sql);
  while (const Token token = lexer.next()) tokens.push_back(token);
  tokens.resize(tokens.size() + 7);
  return tokens;
}

std::string text_of(const Token& token) {
  const std::size_t quote = token.text.find_first_of("'\"");
  if (quote == std::string_view::npos) return std::string(token.text);
  return std::string(token.text.substr(quote + 1, token.text.size() - quote - 2));
}

// Removes a setting's name from the start of `tokens`.
std::string take_setting(std::span<const Token>& tokens) {
  const bool custom = tokens[1].is('.');
  std::string name = text_of(tokens[0]) + (custom ? "." + text_of(tokens[2]) : "");
  tokens = tokens.subspan(custom ? 3 : 1);
  return name;
}

void write_row(Buffer& out, std::initializer_list<std::string_view> columns) {
  Writer row(out, backend::kDataRow);
  row.u16(columns.size());
  for (const std::string_view column : columns) row.value(column);
}

}  // namespace

void ModelSql::describe(std::string_view sql, Buffer& out) {
  SqlLexer lexer(sql);
  if (!lexer.next().is("select")) return write_empty(out, backend::kNoData);
  const std::string_view name = sql.contains("lastval") ? "lastval" : lexer.next().text;
  Writer(out, backend::kRowDescription).u16(1).text(name).bytes(std::string(18, '\0'));
}

void ModelSql::check_usable(std::string_view sql) const {
  if (sql.starts_with("blocked ")) throw SqlError{"42601", "syntax error"};
  if (status_ != 'E') return;
  const Token first = SqlLexer(sql).next();
  if (first && !first.is("commit") && !first.is("rollback")) {
    throw SqlError{
        sqlstate::kFailedTransaction,
        "current transaction is aborted, commands ignored until end of transaction block"};
  }
}

void ModelSql::run(std::string_view sql, std::string_view bound, bool describe_rows, Buffer& out) {
  check_usable(sql);
  const std::vector<Token> tokens = tokens_of(sql);
  if (!tokens[0]) return write_empty(out, backend::kEmptyQuery);
  if (tokens[0].is("execute")) return run(prepared(tokens[1].text).sql, "", describe_rows, out);
  if (tokens[0].is("copy")) {
    copying_ = true;
    Writer(out, backend::kCopyInResponse).byte(0).u16(0);
    return;
  }
  std::string tag = "SELECT";
  if (tokens[0].is("select") || tokens[0].is('(')) {
    if (describe_rows) describe(sql, out);
    select(sql, tokens, bound, out);
  } else if (tokens[0].is("do") && (sql.contains("dblink") || sql.contains("from_sql"))) {
    tag = "DO";  // the model has no such connections, and no code that prepares statements
  } else if (tokens[0].is("do")) {
    sql.contains("_cistern_lastval") ? restore_lastval(sql) : capture(sql, out);
    tag = "DO";
  } else {
    tag = run_command(sql, tokens);
  }
  Writer(out, backend::kCommandComplete).text(tag);
}

// Returns the command's tag.
std::string ModelSql::run_command(std::string_view sql, Tokens tokens) {
  const Token& verb = tokens[0];
  if (verb.is("begin")) {
    status_ = 'T';
  } else if (verb.is("savepoint")) {
    savepoint_ = current_;
  } else if (verb.is("rollback") && tokens[1].is("to")) {
    if (!savepoint_) throw SqlError{"3B001", "savepoint does not exist"};
    current_ = *savepoint_;
    status_ = 'T';
  } else if (verb.is("commit") || verb.is("rollback")) {
    const bool commit = verb.is("commit") && status_ != 'E';
    end_transaction(commit);
    savepoint_.reset();
    return commit ? "COMMIT" : "ROLLBACK";
  } else if (verb.is("set") && tokens[1].is("transaction")) {
    return "SET";
  } else if (verb.is("set")) {
    const bool local = tokens[1].is("local");
    tokens = tokens.subspan(local ? 2 : 1);
    const std::string name = take_setting(tokens);
    set(name, tokens[1], local);
  } else if (verb.is("reset") && tokens[1].is("all")) {
    current_.settings.clear();
    local_.clear();
  } else if (verb.is("reset")) {
    tokens = tokens.subspan(1);
    set(take_setting(tokens), Token{}, false);
  } else if (verb.is("create")) {
    require(!host_.standby, "a standby was asked to make a table");
    if (!current_.temporary_table.empty()) throw SqlError{"42P07", "relation already exists"};
    current_.temporary_table = tokens[5].text;  // CREATE TEMP TABLE t (owner text)
  } else if (verb.is("drop")) {
    if (current_.temporary_table.empty()) throw SqlError{"42P01", "table does not exist"};
    current_.temporary_table.clear();
  } else if (verb.is("prepare")) {
    prepare(tokens[1].text, {{tokens[3].text.begin(), sql.end()}, std::string(sql)});
  } else if (verb.is("deallocate") && !tokens[1].is("all")) {
    prepared(tokens[1].text);
    forget(tokens[1].text);
  } else if (verb.is("deallocate")) {
    std::erase_if(statements_, [](const auto& entry) { return !entry.first.empty(); });
    return "DEALLOCATE ALL";
  } else if (verb.is("discard") && tokens[1].is("sequences")) {
    lastval_.reset();
    return "DISCARD SEQUENCES";
  } else if (verb.is("discard") && tokens[1].is("temp")) {
    current_.temporary_table.clear();
    return "DISCARD TEMP";
  } else if (verb.is("listen") || verb.is("unlisten")) {
    current_.listens = verb.is("listen");
  } else if (sql == "DISCARD PLANS" || sql == "CLOSE ALL") {
    return std::string(verb.is("discard") ? sql : verb.text);  // the model has none of these
  } else if (verb.is("discard")) {
    if (status_ != 'I') throw SqlError{"25001", "cannot run inside a transaction block"};
    *this = ModelSql(startup_);
    return "DISCARD ALL";
  } else {
    throw Violation("the model does not know this SQL: " + std::string(sql));
  }
  return std::string(verb.text);
}

// Transactions

void ModelSql::end_transaction(bool commit) {
  commit ? committed_ = current_ : current_ = committed_;
  local_.clear();
  has_drawn_ = false;
  status_ = 'I';
}

void ModelSql::commit_unless_in_block() {
  if (status_ == 'I') end_transaction(true);
}

void ModelSql::on_error() {
  const bool in_block = status_ != 'I';
  const bool had_drawn = has_drawn_;
  end_transaction(false);
  has_drawn_ = in_block && had_drawn;  // a savepoint would not free the sequence's lock
  if (in_block) status_ = 'E';
  copying_ = false;
}

// Settings

std::string_view ModelSql::setting(std::string_view name) const {
  for (const SettingValues* layer : {&local_, &current_.settings, &startup_}) {
    if (const auto found = layer->find(name); found != layer->end()) return found->second;
  }
  return name == "work_mem" ? "4MB" : "";
}

// Anything but a string resets it.
void ModelSql::set(const std::string& name, const Token& value, bool local) {
  if (!local) local_.erase(name);
  SettingValues& layer = local ? local_ : current_.settings;
  if (value.kind == TokenKind::String) {
    layer[name] = text_of(value);
  } else {
    layer.erase(name);
  }
}

// Statements

void ModelSql::prepare(std::string_view name, Prepared statement) {
  if (!statements_.emplace(name, std::move(statement)).second) {
    throw SqlError{"42P05", "prepared statement already exists"};
  }
}

const ModelSql::Prepared& ModelSql::prepared(std::string_view name) const {
  const auto found = statements_.find(name);
  if (found != statements_.end()) return found->second;
  throw SqlError{sqlstate::kUnknownStatement, "prepared statement does not exist"};
}

int ModelSql::count_statements(std::string_view prefix) const {
  return static_cast<int>(std::ranges::count_if(
      statements_, [&](const auto& entry) { return entry.first.starts_with(prefix); }));
}

// Queries

void ModelSql::select(std::string_view sql, Tokens tokens, std::string_view bound, Buffer& out) {
  const Token& function = tokens[1];
  if (sql.contains("must read the catalog")) {
    if (sql.contains("relkind") || sql.contains("prolang") ||
        bound == std::to_string(host_.code_version))
      return;
    throw SqlError{"22P02", "the catalog has changed"};
  }
  if (function.is("where") || sql.contains("postgres_fdw")) return;  // neither gives a row
  if (sql.contains("gen_random_uuid")) return;  // the model has no seed to replace
  if (function.is("report"))
    return report(tokens[3].text, std::stoi(text_of(tokens[5])), bound, out);
  if (function.is("writes") && (host_.standby || setting("default_transaction_read_only") == "on"))
    throw SqlError{"25006", "the transaction is read-only"};
  if (function.is("writes")) return report("written", 1, bound, out);
  if (tokens[3].is("ledger")) return write_row(out, {fmt::format("rows={:06}", host_.commits)});
  if (function.is('*')) return report(tokens[7].text, 1, bound, out);  // * FROM data WHERE tag = …
  if (tokens[2].is('/')) throw SqlError{"22012", "division by zero"};
  if (function.is("fail")) throw SqlError{"P0001", text_of(tokens[3])};
  if (function.is("nextval")) {
    require(!host_.standby, "a standby was asked to advance a sequence");
    lastval_ = tokens[6].text;
    has_drawn_ = true;
    write_row(out, {*lastval_});
  } else if (function.is("set_tenant")) {
    set("app.tenant", tokens[3], false);
    write_row(out, {""});
  } else if (function.is("lastval") ||
             (function.is("cast") && has_drawn_ && sql.contains("pg_locks"))) {
    if (!lastval_) throw SqlError{"55000", "lastval is not yet defined in this session"};
    write_row(out, {*lastval_});
  } else if (function.is("cast")) {
    // CAST(CASE WHEN … THEN 7 ELSE lastval() END AS int8)
    const auto then = std::ranges::find_if(tokens, [](const Token& it) { return it.is("then"); });
    write_row(out, {then[1].text});
  } else if (function.is("current_setting")) {
    write_row(out, {setting(text_of(tokens[3]))});
  } else if (sql.contains("pg_advisory_unlock_all")) {
    write_row(out, {""});
  } else if (sql.contains("set_config")) {
    for (std::size_t i = 0; tokens[i]; ++i) {
      if (tokens[i].is("set_config")) {
        set(text_of(tokens[i + 2]), tokens[i + 4], tokens[i + 6].is("true"));
      }
    }
    write_row(out, {"set"});
  } else {
    probe(sql, tokens, out);
  }
}

// The pooler's DO block, which tells the sequences' values in notices.
void ModelSql::capture(std::string_view sql, Buffer& out) const {
  constexpr std::string_view kPrefix = "_cistern_sequence ";
  require(sql.contains(kPrefix), "the model does not know this DO block");
  const std::string_view phase = sql.substr(sql.find(kPrefix), kPrefix.size() + 1);
  if (lastval_) write_notice(out, fmt::format("{} 0 {}", phase, *lastval_));
  write_notice(out, fmt::format("{} 0 end", phase));
}

// Its other DO block, which draws the client's number from a temporary sequence.
void ModelSql::restore_lastval(std::string_view sql) {
  constexpr std::string_view kCall = "setval(s, ''";
  if (sql.contains("DISCARD SEQUENCES")) lastval_.reset();
  if (lastval_) return;
  sql.remove_prefix(sql.find(kCall) + kCall.size());
  lastval_ = sql.substr(0, sql.find('\''));
}

void ModelSql::report(std::string_view tag, int rows, std::string_view bound, Buffer& out) const {
  for (; rows > 0; --rows) {
    write_row(out,
              {tag, bound, setting("work_mem"), setting("app.tenant"), current_.temporary_table});
  }
}

// Knows each part of the pooler's probe by the catalog that it reads.
void ModelSql::probe(std::string_view sql, Tokens tokens, Buffer& out) const {
  const bool settings = sql.contains("current_setting");
  const bool statements = sql.contains("pg_prepared_statement(");
  const bool temporary = sql.contains("pg_my_temp_schema");
  const bool channels = sql.contains("pg_listening_channels");
  if (!settings && !statements && !temporary && !channels) {
    throw Violation("the model does not know this SQL: " + std::string(sql));
  }
  for (const Token& token : tokens) {
    if (settings && token.text.starts_with("E'")) {
      write_row(out, {"s", text_of(token), setting(text_of(token)), ""});
    }
  }
  if (sql.contains("pg_show_all_settings")) {
    for (const auto& [name, value] : current_.settings) {
      if (!name.contains('.')) write_row(out, {"s", name, value, ""});
    }
  }
  for (const auto& [name, statement] : statements_) {
    if (!statements || name.empty() || name.starts_with("_cistern_")) continue;
    const bool from_sql = !statement.prepare.empty();
    write_row(out, {from_sql ? "q" : "p", name, from_sql ? statement.prepare : statement.sql,
                    std::string_view("\0\0", 2)});
  }
  if (channels && listens()) write_row(out, {"l", "news", "", ""});
  if (temporary && !current_.temporary_table.empty()) write_row(out, {"t", "t", "", ""});
}

}  // namespace cistern::simulator
