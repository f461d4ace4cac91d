#include "pooler/session/sequence_answers.h"

#include <fmt/format.h>

#include "pooler/session/rewrites.h"
#include "pooler/session/sequence_sql.h"
#include "pooler/sql/create_tracker.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

constexpr std::string_view kUnreadMark = "_cistern_currval";

// Null stays null, and any name is no number.
std::string failing_call(std::string_view argument) {
  return fmt::format(
      "pg_catalog.currval(('{0}' || ({1})::pg_catalog.regclass || '{0}')::pg_catalog.oid)",
      kUnreadMark, argument);
}

// Whether the transaction has yet to use the sequence, or with none given, any. A subquery would be
// run only once for all rows, and is not allowed in a CALL.
std::string is_unused_sql(std::string_view sequence = {}) {
  std::string query = quote_literal(fmt::format("SELECT {}", kUsedSequencesSql));
  if (!sequence.empty()) query += fmt::format(" || ' AND relation = ' || {}", sequence);
  return fmt::format("pg_catalog.query_to_xml({}, false, true, '')::pg_catalog.text = ''", query);
}

// In a DO block, whether the statement's text outlasts it. So does a CREATE's.
bool is_stored(const Token& verb) { return verb.is("alter") || verb.is("prepare"); }

// Whether a CREATE TABLE … AS begins here, which runs its query and does not store it.
bool creates_table_from_query(const SqlEditor& editor, std::size_t at) {
  if (!editor[at].is("create")) return false;
  ++at;
  while (sql_tokens::is_any_of(editor[at], {"global", "local", "temp", "temporary", "unlogged"}))
    ++at;
  if (!editor[at].is("table")) return false;
  for (; editor[at] && !editor[at].is(';') && !editor[at].is("create"); ++at) {
    if (editor[at].is("as") && !editor[at - 1].is('.')) return true;
    if (editor[at].is('(')) at = editor.closing(at).value_or(editor.size());
  }
  return false;
}

bool resumes_earlier_work(const SqlEditor& editor, std::size_t statement) {
  const Token& second = editor[statement + 1];
  if (editor[statement].is("end")) return !sql_tokens::is_any_of(second, {"if", "loop", "case"});
  return sql_tokens::is_any_of(editor[statement], {"commit", "fetch", "move"}) ||
         second.is("constraints");
}

// Finds the parts of a DO block that may run after what follows them: its loops and cursors.
class LateCode {
 public:
  void see(const Token& before, const Token& token) {
    if (token.is("loop")) loops_ += before.is("end") ? -1 : 1;
    in_statement_ = sql_tokens::is_any_of(token, {"while", "cursor", "open"}) ||
                    (in_statement_ && !token.is(';'));
  }
  bool is_open() const { return loops_ > 0 || in_statement_; }

 private:
  int loops_ = 0;
  bool in_statement_ = false;
};

// Goes through one request. Where the text leaves open whether a number is drawn before a call, as
// when its table has a trigger, the call asks the server's locks.
class Answerer {
 public:
  Answerer(const SequenceAnswers& given, std::string_view whole, const Dialect& dialect)
      : given_(given), whole_(whole), dialect_(dialect) {}

  // The body of a DO block has `head` before it and `tail` after it.
  std::optional<std::string> answer(std::string_view sql, const std::string& head = {},
                                    std::string_view tail = {}) {
    SqlEditor editor(sql, dialect_);
    Token first;
    std::size_t statement_start = 0;
    std::size_t statement_end = 0;
    LateCode late;
    CreateTracker creation;
    for (std::size_t at = 0; at < editor.size(); ++at) {
      if (creation.is_open() || !creates_table_from_query(editor, at)) creation.see(editor[at]);
      if (creation.is_open()) continue;
      const bool follows_keyword =
          !head.empty() && is_stored(editor[at]) &&
          sql_tokens::is_any_of(editor[at - 1], {"begin", "then", "else", "loop"});
      if (at == 0 || editor[at - 1].is(';') || follows_keyword) {
        first = editor[statement_start = at];
        ends_ |= sql_tokens::is_any_of(first, {"commit", "end", "rollback", "abort"});
        if (head.empty() && first.is("do")) ++blocks_;
      }
      if (!head.empty()) late.see(editor[at - 1], editor[at]);
      resumes_ |= at == statement_start && resumes_earlier_work(editor, at);
      discards_ |=
          editor[at].is("discard") && sql_tokens::is_any_of(editor[at + 1], {"sequences", "all"});
      if (head.empty() && first.is("do") && sql_tokens::is_string(editor[at])) {
        answer_block(editor, at);
      }
      if (head.empty() ? !runs_at_once(first) && !first.is("create") : is_stored(first)) continue;
      const bool last = editor.is_name(at, "lastval");
      if (!last && !editor.is_name(at, "currval")) continue;
      const auto start = editor.built_in_start(at);
      const auto end = editor.closing(at + 1);
      if (!start || !end) continue;

      // A block may commit, which frees the locks.
      by_locks_ = given_.has_used_values && head.empty();
      if (at == 0 || statement_end < at || late.is_open()) {
        statement_end = std::max(statement_end, at);
        while (editor[statement_end + 1] && !editor[statement_end + 1].is(';')) ++statement_end;
        const std::string so_far =
            std::string(editor.text_before(at)).append(editor.text(at, statement_end));
        scan(head + (late.is_open() ? std::string(sql) : so_far) + std::string(tail));
        if (resumes_) before_.merge(given_.pending);
      }
      by_locks_ &= !before_.has(effect::kEnds) && !discards_;
      // Any number may be drawn before the cursor is read.
      if (head.empty() && first.is("declare")) before_.flags |= effect::kAnySequence;

      const std::string_view argument = editor.text(at + 2, *end - 1);
      const std::string whens = last ? when_last() : when_current(argument);
      const std::string call = given_.only_these && !last ? failing_call(argument)
                                                          : std::string(editor.text(*start, *end));
      if (!whens.empty()) editor.replace(*start, *end, case_sql(whens, call, "int8"));
      if (whens.empty() && last && head.empty()) add_block(editor, statement_start);
    }
    return editor.result();
  }

 private:
  void answer_block(SqlEditor& editor, std::size_t at) {
    const auto edit = [&](std::string_view body, std::string_view tag) {
      return answer(body, fmt::format("{}{}", editor.text_before(at), tag), tag);
    };
    if (editor[at].kind == TokenKind::DollarString) return edit_dollar_string(editor, at, edit);
    // Only a string without escapes or continuation lines is sure to be read as the server does.
    const std::string_view quoted = editor.text(at, at);
    const std::string body = sql_tokens::unquote({TokenKind::String, quoted});
    if (!dialect_.standard_strings || sql_tokens::in_single_quotes(body) != quoted) return;
    if (const auto edited = edit(body, "$_cistern$"))
      editor.replace(at, at, sql_tokens::in_single_quotes(*edited));
  }

  // Once the locks are gone, only PL/pgSQL can tell whether a number has been drawn.
  void add_block(SqlEditor& editor, std::size_t before) {
    if (!may_add_block_ || !given_.values.last || discards_ || !ends_ || has_last_on_server() ||
        !editor.insert(before, default_last_sql(*given_.values.last) + ';'))
      return;
    may_add_block_ = false;
    given_.on_added_block(blocks_ + 1);
  }

  bool has_last_on_server() const {
    return std::ranges::count(given_.on_server, CaptureNotice::kLastval) > 0;
  }

  // A long script must not take quadratic time, so in the end all of it counts as coming before.
  void scan(const std::string& text) {
    constexpr std::size_t kMostScanned = 4 << 20;
    scanned_ += text.size();
    if (scanned_ <= kMostScanned) {
      before_ = given_.effects_of(text);
    } else if (!std::exchange(settled_, true)) {
      before_ = given_.effects_of(whole_);
    }
  }

  std::string when_last() const {
    const bool may_draw = before_.has(effect::kSequences);
    if (!given_.values.last || (may_draw && (has_last_on_server() || !by_locks_))) return {};
    return fmt::format("WHEN {} THEN {}", may_draw ? is_unused_sql() : "true", *given_.values.last);
  }

  std::string when_current(std::string_view argument) const {
    const bool may_draw_any =
        before_.has(effect::kAnySequence) ||
        (before_.has(effect::kAdvancesSequence) && before_.has(effect::kMovesNames));
    if (given_.values.current.empty() || (may_draw_any && !by_locks_)) return {};
    const std::string asked = fmt::format("({})::pg_catalog.regclass::pg_catalog.oid", argument);
    // Null if the server may have a newer value.
    std::string sequence = may_draw_any ? "NULL" : asked;
    const std::set<std::string> names = sequences_of(before_);
    for (const std::string& name : names) {
      sequence = fmt::format("NULLIF({}, pg_catalog.to_regclass({})::pg_catalog.oid)", sequence,
                             quote_literal(name));
    }
    for (const std::string& name : names_of_any_schema(names)) {
      sequence = fmt::format(
          "CASE WHEN (pg_catalog.pg_identify_object('pg_catalog.pg_class'::pg_catalog.regclass,"
          " {}, 0)).name <> pg_catalog.quote_ident({}) THEN {} END",
          asked, name, sequence);
    }
    if (by_locks_ && sequence != asked) {
      sequence = fmt::format(
          "COALESCE({0}, CASE WHEN {1} = ANY ('{{{2}}}') THEN NULL WHEN {3} THEN {1} END)",
          sequence, asked, fmt::join(given_.on_server, ","), is_unused_sql(asked));
    }
    for (const auto& [oid, value] : given_.values.current) {
      sequence += fmt::format(" WHEN {} THEN {}", oid, value);
    }
    return sequence;
  }

  const SequenceAnswers& given_;
  std::string_view whole_;
  const Dialect& dialect_;
  SqlEffects before_;  // of what may run before the call in hand
  bool by_locks_ = false;
  bool discards_ = false;  // some statement so far
  bool resumes_ = false;
  bool ends_ = false;       // likewise, a transaction
  std::size_t blocks_ = 0;  // DO statements so far
  bool may_add_block_ = static_cast<bool>(given_.on_added_block);
  std::size_t scanned_ = 0;
  bool settled_ = false;
};

}  // namespace

std::optional<std::string> SequenceAnswers::put_into(std::string_view sql,
                                                     const Dialect& dialect) const {
  return Answerer(*this, sql, dialect).answer(sql);
}

std::optional<std::string_view> unread_sequence(std::string_view code, std::string_view message) {
  const std::size_t first = message.find(kUnreadMark);
  const std::size_t last = message.rfind(kUnreadMark);
  if (code != "22P02" || first == last) return std::nullopt;
  return message.substr(0, last).substr(first + kUnreadMark.size());
}

}  // namespace cistern
