#include "pooler/session/transient_code.h"

#include <algorithm>
#include <array>

#include "pooler/config/text.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/create_tracker.h"
#include "pooler/sql/interpreters.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;

constexpr std::size_t kMostMentionedBytes = 16 << 10;
constexpr std::size_t kMostDefinitions = 1000;

bool is_kind_of_code(const Token& word) {
  return is_any_of(word, {"function", "procedure", "view", "trigger", "rule", "policy"});
}

// `rest` reads on from the name. Whatever is no string, such as a default, is scanned as SQL.
void scan_routine(SqlLexer rest, SqlEffects& effects) {
  std::string language = "sql";
  std::string body;
  Token before;
  while (const Token token = rest.next()) {
    if (before.is("language"))
      language = is_string(token) ? text::to_lower(unquote(token)) : identifier(token);
    if (before.is("as") && is_string(token)) body = unquote(token);
    before = token;
  }
  if (language == "sql" || language == "plpgsql") return scan_body(body, effects);
  scan_foreign_body(body, effects);
  if (keeps_variables(language, body)) effects.flags |= kPrivateState;
}

}  // namespace

void TransientCode::note(std::string_view sql, const Dialect& dialect) {
  std::string storage;
  const std::string_view masked = dialect.mask(sql, storage);
  CreateTracker creation;
  const char* start = nullptr;
  for (SqlLexer lexer(masked, dialect.standard_strings); const Token token = lexer.next();) {
    creation.see(token);
    if (creation.is_open() && start == nullptr) start = token.text.begin();
    if (!creation.is_open() && start != nullptr)
      add({std::exchange(start, nullptr), token.text.begin()}, dialect.standard_strings);
  }
  if (start != nullptr) add({start, masked.end()}, dialect.standard_strings);
}

void TransientCode::add(std::string_view definition, bool standard_strings) {
  SqlLexer rest(definition, standard_strings);
  Token kind = rest.next();
  while (is_any_of(kind, {"create", "or", "replace", "temp", "temporary", "constraint"}))
    kind = rest.next();
  if (!is_kind_of_code(kind)) return;
  Token name = rest.next();
  if (SqlLexer(rest).next().is('.') && rest.next()) name = rest.next();
  if (!is_name(name)) return;
  if (names_.size() >= kMostDefinitions || effects_.mentions.bytes() > kMostMentionedBytes) {
    is_partial_ = true;
    return;
  }
  const bool is_routine = kind.is("function") || kind.is("procedure");
  redefines_ |= !names_.insert(identifier(kind) + ' ' + identifier(name)).second &&
                (is_routine || kind.is("view"));
  SqlEffects found;
  scan_body("select " + std::string(name.text.end(), definition.end()), found);
  if (is_routine) scan_routine(rest, found);
  effects_.merge(found);
}

void TransientCode::add_to(SqlEffects& effects, const Knowledge& known) const {
  SqlEffects own = effects_;
  known.resolve(own);
  // The transaction was taken to do all that a probe finds. A setting with a computed name is no
  // reason to pin here, since many a migration defines a helper for those.
  effects.flags |= own.flags & (kPrivateState | kHiddenLoad | kLinks | kDynamicSql);
  effects_.mentions.for_each([&](Mentions::Use, std::string_view name) {
    if (name == "setseed") effects.flags |= kUntraceable;
  });
  for (const Fact& fact : own.facts) {
    if (fact.kind == Fact::Kind::Sets) effects.add(fact);
  }
}

void TransientCode::follow(std::string_view tag) {
  constexpr auto kRunning = std::to_array<std::string_view>(
      {"SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "CALL", "DO", "COPY", "FETCH", "MOVE",
       "EXPLAIN", "TRUNCATE", "REFRESH", "ALTER"});
  const std::string_view verb = tag.substr(0, tag.find(' '));
  const bool removes = verb == "DROP" || verb == "ROLLBACK" || verb == "DISCARD" ||
                       verb == "ALTER" || (verb == "CREATE" && redefines_);
  is_gone_ |= may_have_run_ && removes;
  may_have_run_ |= is_made_ && std::ranges::count(kRunning, verb) > 0;
  is_made_ |= verb == "CREATE";
}

}  // namespace cistern
