// The SQL lexer, and what reads its tokens.

#include "common/sql_lexer.h"
#include "common/sql_shape.h"
#include "pooler/admin/command.h"
#include "pooler/catalog/builder.h"
#include "pooler/routing/read_choice.h"
#include "pooler/session/rewrites.h"
#include "pooler/session/sequence_answers.h"
#include "pooler/sql/analysis.h"
#include "pooler/sql/editor.h"
#include "pooler/sql/long_sql.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"
#include "targets.h"

namespace cistern::fuzz {
namespace {

void check_tokens(std::string_view sql, bool standard_strings) {
  const char* end = sql.begin();
  SqlLexer lexer(sql, standard_strings);
  while (const Token token = lexer.next()) {
    require(!token.text.empty() && token.text.begin() >= end && token.text.end() <= sql.end(),
            "tokens follow one another inside the text");
    end = token.text.end();
    const Token alone = SqlLexer(token.text, standard_strings).next();
    require(alone.kind == token.kind && alone.text == token.text, "a token reads the same alone");
  }
}

void check_quoted(const std::string& quoted, bool standard_strings) {
  require(SqlLexer(quoted + " 'x' \"y\"", standard_strings).next().text == quoted,
          "quoted text is one token");
}

void check_long_sql(std::string_view sql, const Dialect& dialect) {
  const auto scan = [&](std::size_t piece) {
    LongSql scanner(dialect);
    in_pieces(sql, piece, [&](std::string_view part) { scanner.feed(part); });
    const SqlEffects effects = scanner.finish();
    return std::pair(effects.flags, effects.facts);
  };
  require(scan(kInOnePiece) == scan(3), "long SQL may be split anywhere");
}

void check_editor(std::string_view sql, const Dialect& dialect) {
  SqlEditor editor(sql, dialect);
  for (std::size_t at = 0; at < editor.size(); ++at) editor.replace(at, at, editor.text(at, at));
  std::string edited = editor.result().value_or(std::string(sql));
  std::string original(sql);
  for (std::string* text : {&edited, &original}) std::erase(*text, ' ');
  require(edited == original, "an edit adds only spaces to the text that it is given");
}

void check_rewrites(std::string_view sql, const Dialect& dialect) {
  const auto answered = [&](const SequenceValues& values, effect::Flags flags) {
    const auto effects_of = [flags](std::string_view) { return SqlEffects{.flags = flags}; };
    return SequenceAnswers{values, effects_of}.put_into(sql, dialect);
  };
  const SequenceValues some{7, {{1, 8}}};
  require(!answered({}, 0), "without values nothing is answered");
  for (const auto& changed : {answered(some, 0), answered(some, effect::kAnySequence),
                              show_own_statements(sql, dialect, {}, {.version = 17})}) {
    require(!changed || *changed != sql, "a rewrite gives nothing where it changes nothing");
  }
}

void check_routing(std::string_view sql, bool standard_strings) {
  for (std::string_view rest = sql; !rest.empty();) {
    const std::size_t before = rest.size();
    const std::string_view statement = take_statement(rest, standard_strings);
    require(statement.size() + rest.size() <= before && rest.size() < before,
            "statements follow one another inside the text");
    SqlLexer lexer(statement, standard_strings);
    while (const Token token = lexer.next()) require(!token.is(';'), "a statement is only one");
    require(control_in(" /* c */ " + std::string(statement)) == control_in(statement),
            "a comment leaves a statement's kind alone");
  }
  for (const bool is_body : {false, true}) {
    require((reading_effects(sql, standard_strings, is_body) & ~effect::kOfReads) == 0,
            "reading gives only its own flags");
    const std::string after_write = "DELETE FROM t;" + std::string(sql);
    require(!is_repeatable(reading_effects(after_write, standard_strings, is_body)),
            "nothing that follows hides a write");
  }
  std::optional<ReadRoute> route;
  std::optional<ReadConsistency> consistency;
  read_comments("/* cistern.route=writer */ SELECT " + std::string(sql), standard_strings, route,
                consistency);
  require(route == ReadRoute::Writer, "no later comment overrules a choice of the writer");
}

// As a row's bytes, and as a function's body and a view's tree.
void check_catalog(std::string_view input) {
  CatalogBuilder builder;
  builder.add_data_row(input);
  for (const auto& [what, a] : {std::pair<std::string_view, std::string_view>("b", "plpgsql v"),
                                {"b", "plperl v"},
                                {"d", ""},
                                {"n", input}}) {
    Buffer row;
    Writer(row, backend::kDataRow).u16(5).value("f").value("f").value(what).value(a).value(input);
    builder.add_data_row(row.view().substr(kHeaderSize));
  }
  builder.add({'f', "caller", 'b', "sql v", "SELECT f()"});
  const Catalog catalog = std::move(builder).finish();
  const auto flags = [&](std::string_view name) {
    return catalog.find(name)->traits[index_of(Reach::Function)]->flags;
  };
  require((flags("f") & ~flags("caller")) == 0, "a caller does all that its callee does");
}

}  // namespace

void sql_lexer(std::string_view input) {
  for (const bool standard_strings : {false, true}) {
    check_tokens(input, standard_strings);
    check_quoted(quote_literal(input), standard_strings);
    check_quoted(quote_identifier(input), standard_strings);
    check_routing(input, standard_strings);

    const Dialect dialect{standard_strings};
    for (const Dialect& each : {dialect, Dialect{standard_strings, Dialect::Multibyte::ShiftJis}}) {
      check_long_sql(input, each);
      check_editor(input, each);
      check_rewrites(input, each);
    }

    SqlEffects effects;
    scan_sql(input, dialect, effects);
    std::size_t end = 0;
    for (const SqlEffects::Reset& reset : effects.resets) {
      require(reset.end > end && reset.end <= input.size(), "resets end in order, in the text");
      end = reset.end;
    }
    require(prepared_body(input, "s", standard_strings).size() <= input.size(),
            "a prepared statement is part of its PREPARE");
  }
  check_catalog(input);
  const SqlAnalysis* remembered = analyse_sql(input);
  require(remembered == nullptr || *remembered == SqlAnalysis::of(input),
          "what is remembered of a statement is what a fresh look finds");
  require(fingerprint_sql(" /* c */ " + std::string(input)) == fingerprint_sql(input),
          "a comment leaves the fingerprint alone");
}

void console_command(std::string_view input) {
  const auto command = parse_command(input);
  if (!command) return require(!command.error().empty(), "an error has a reason");
  std::string quoted = "verb";
  for (const std::string& argument : command->arguments) quoted += ' ' + quote_identifier(argument);
  const auto again = parse_command(quoted + ';');
  require(again && again->arguments == command->arguments, "quoted arguments stay as they are");
}

}  // namespace cistern::fuzz
