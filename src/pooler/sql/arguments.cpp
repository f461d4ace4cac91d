#include "pooler/sql/arguments.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;

constexpr std::size_t kLongestArgument = 64 << 10;

// Dynamic SQL may quote it or not.
void scan_name(std::string_view name, SqlEffects& effects) {
  if (absl::ascii_isdigit(name[0])) return;
  if (is_custom_setting(name)) return effects.add({Fact::Kind::MaySet, true, text::to_lower(name)});
  effects.add({Fact::Kind::Executes, true, std::string(name)});
  effects.add({Fact::Kind::Executes, true, text::to_lower(name)});
}

// Any short text is a good name for a statement, once dynamic SQL has quoted it.
void scan_name_to_quote(std::string_view text, SqlEffects& effects) {
  const bool is_word = is_one_name(text) && !absl::ascii_isdigit(text[0]) && !text.contains('.');
  if (is_word || text.size() > kMaxNameLength || text.contains('\0') ||
      std::ranges::none_of(text, absl::ascii_isalpha)) {
    return;
  }
  effects.add({Fact::Kind::Executes, true, std::string(text)});
}

void scan_name_or_sql(std::string_view text, SqlEffects& effects) {
  if (is_one_name(text)) return scan_name(text, effects);
  if (text.size() > kLongestArgument || text.contains('\0')) return;
  SqlEffects found;
  scan_dynamic_sql(text, found);
  SqlLexer words(text);
  const Token first = words.next();
  if (const Token second = words.next(); is_name(first) && (!second || second.is('(')))
    found.add({Fact::Kind::Executes, true, identifier(first)});
  // Mere data may well begin with "set" or "load", but hardly makes a call that pins.
  bool seeds = false;
  found.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    seeds |= use == Mentions::Use::Call && name == "setseed";
  });
  found.flags &= ~(kHiddenLoad | kAnyStatement | (seeds ? 0 : kUntraceable));
  effects.merge(found);
}

std::string_view prefix_of(std::string_view setting) {
  return setting.substr(0, setting.find('.'));
}

}  // namespace

bool is_one_name(std::string_view text) {
  const auto is_of_name = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_'; };
  return !text.empty() && text.size() <= 2 * kMaxNameLength &&
         std::ranges::all_of(text, is_of_name);
}

std::vector<PassedSetting> passed_settings(std::string_view sql, bool standard_strings,
                                           std::span<const std::string_view> parameters) {
  constexpr std::size_t kMost = 256;
  struct Call {
    Token function;
    std::string prefix;
  };
  std::vector<PassedSetting> found;
  std::vector<Call> calls;
  Token last;
  for (SqlLexer lexer(sql, standard_strings); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    if (token.is('(')) calls.push_back({before, {}});
    if (token.is(')') && !calls.empty()) calls.pop_back();
    if (calls.empty() || !is_name(calls.back().function) ||
        is_any_of(calls.back().function, {"values", "in"})) {
      continue;
    }
    // This is how a helper's caller takes empty and undefined alike.
    if (calls.size() > 1 && calls[calls.size() - 2].function.is("nullif")) continue;
    std::string name = is_string(token) ? unquote(token) : "";
    if (token.kind == TokenKind::Parameter) {
      const auto number = text::whole_number<std::size_t>(token.text.substr(1)).value_or(0);
      if (number >= 1 && number <= parameters.size())
        name = parameters[number - 1].substr(0, 2 * kMaxNameLength + 1);
    }
    if (!is_one_name(name) || !is_custom_setting(name) || name.starts_with('.') ||
        absl::ascii_isdigit(name[0])) {
      continue;
    }
    name = text::to_lower(name);
    Call& call = calls.back();
    if (call.prefix.empty()) call.prefix = prefix_of(name);
    if (call.prefix == prefix_of(name)) found.push_back({identifier(call.function), name});
    if (found.size() == kMost) break;
  }
  return found;
}

void add_passed_setting(const std::string& name, Flags of_function, SqlEffects& effects) {
  if ((of_function & kDefinesArgument) != 0) effects.add({Fact::Kind::Defines, true, name});
  if ((of_function & kReadsArgument) != 0) effects.add({Fact::Kind::Reads, true, name});
}

bool is_bare_name(const Fact& fact) {
  return fact.kind == Fact::Kind::Executes || fact.kind == Fact::Kind::MaySet;
}

void add_calls_by_name(SqlEffects& effects) {
  for (const Fact& fact : effects.facts) {
    if (!is_bare_name(fact) || !is_one_name(fact.text)) continue;
    const std::string_view name = without_schema(fact.text);
    if (!name.empty()) effects.mentions.add(Mentions::Use::Call, name);
    if (name == "setseed") effects.flags |= kUntraceable;
  }
}

Flags computed_names(std::string_view sql) {
  const auto touch = [](const Token& a, const Token& b) { return a.text.end() == b.text.begin(); };
  const auto is_of_name = [](const Token& token) {
    return token &&
           (token.kind != TokenKind::Symbol || token.is('%') || token.is('.') || token.is('$'));
  };
  SqlLexer lexer(sql);
  Token before;
  Flags flags = 0;
  for (Token token = lexer.next(); token;) {
    bool is_computed = token.is('%');
    Token last = std::exchange(token, lexer.next());
    for (; is_of_name(last) && is_of_name(token) && touch(last, token); token = lexer.next()) {
      is_computed |= token.is('%');
      last = token;
    }
    const bool is_table =
        is_any_of(before, {"into", "table", "exists", "view", "on", "copy", "references"});
    if (is_computed && before.is("execute")) flags |= kComputesName | kComputesStatement;
    if (is_computed && token.is('(') && !is_table) flags |= kComputesName;
    before = last;
  }
  return flags;
}

void scan_argument(std::string_view text, SqlEffects& effects) {
  scan_name_or_sql(text, effects);
  scan_name_to_quote(text, effects);
}

void scan_arguments(std::string_view sql, const Dialect& dialect, SqlEffects& effects) {
  std::string storage;
  SqlLexer lexer(dialect.mask(sql, storage), dialect.standard_strings);
  while (const Token token = lexer.next()) {
    if (!is_string(token)) continue;
    const std::string text = unquote(token);
    scan_argument(text, effects);
    if (text.size() <= kLongestArgument) scan_strings(text, effects);
  }
}

void scan_strings(std::string_view body, SqlEffects& effects) {
  bool raises = false;
  Token last;
  for (SqlLexer lexer(body); const Token token = lexer.next();) {
    const Token before = std::exchange(last, token);
    raises = token.is("raise") || (raises && !token.is(';'));
    if (raises || !is_string(token)) continue;
    const std::string text = unquote(token);
    scan_name_or_sql(text, effects);
    // The catalog has to keep these, so not each message or piece of SQL.
    if (!text.contains(' ')) scan_name_to_quote(text, effects);
    effects.flags |= computed_names(before.is('|') && text.starts_with('(') ? '%' + text : text);
  }
}

void scan_foreign_body(std::string_view body, SqlEffects& effects) {
  effects.flags |= kOpaque;
  // An apostrophe in a comment must not hide the next line's strings, and a string may span lines.
  std::vector<std::string_view> parts = text::split(body, '\n');
  parts.push_back(body);
  for (const std::string_view part : parts) {
    for (SqlLexer lexer(part, false); const Token token = lexer.next();) {
      if (!is_string(token) && token.kind != TokenKind::QuotedName) continue;
      std::string code = unquote(token);
      std::erase(code, '\\');
      scan_dynamic_sql(code, effects);
      scan_name_or_sql(code, effects);
      effects.flags |= computed_names(code);
    }
  }
}

}  // namespace cistern
