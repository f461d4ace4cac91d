#include "pooler/session/sql_effects.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "common/sql_lexer.h"
#include "pooler/config/text.h"
#include "pooler/session/parameters.h"
#include "pooler/session/sql_tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;

// The effect of a word wherever it stands. The switch keeps ordinary words to one comparison.
std::uint32_t effect_of_word(const Token& word) {
  switch (word.text.size()) {
    case 4: return word.is("temp") ? kTempObjects : 0;
    case 6: return word.is("insert") || word.is("setval") ? kAdvancesSequence : 0;
    case 7:
      if (word.is("currval") || word.is("lastval")) return kReadsSequence;
      if (word.is("nextval")) return kAdvancesSequence;
      if (word.is("setseed")) return kOpaque;
      return word.is("pg_temp") ? kTempObjects : 0;
    case 9: return word.is("temporary") ? kTempObjects : 0;
    case 16: return word.is("pg_advisory_lock") ? kAdvisoryLocks : 0;
    case 18: return word.is("pg_advisory_unlock") ? kMayUnpin : 0;
    case 20: return word.is("pg_try_advisory_lock") ? kAdvisoryLocks : 0;
    case 21: return word.is("pg_listening_channels") ? kChannels : 0;
    case 22:
      if (word.is("pg_advisory_unlock_all")) return kMayUnpin;
      return word.is("pg_prepared_statements") ? kListsStatements : 0;
    case 23: return word.is("pg_advisory_lock_shared") ? kAdvisoryLocks : 0;
    case 25: return word.is("pg_advisory_unlock_shared") ? kMayUnpin : 0;
    case 27: return word.is("pg_try_advisory_lock_shared") ? kAdvisoryLocks : 0;
    default: return 0;
  }
}

// What follows from changing a setting, even for one transaction.
std::uint32_t effect_of_setting(std::string_view name) {
  static constexpr std::array<std::string_view, 10> kReadConstants{"array_nulls",
                                                                   "backslash_quote",
                                                                   "client_encoding",
                                                                   "datestyle",
                                                                   "intervalstyle",
                                                                   "lc_monetary",
                                                                   "standard_conforming_strings",
                                                                   "timezone",
                                                                   "transform_null_equals",
                                                                   "xmloption"};
  // The state of random() cannot be read, and a server that has used a temporary table refuses
  // another temp_buffers.
  if (name == "seed" || name == "temp_buffers") return kOpaque;
  if (is_custom_setting(name)) return kAffectsPlans;
  return std::ranges::binary_search(kReadConstants, name) ? kAffectsParsing : 0;
}

// Reads SQL statement by statement. At a depth above zero it reads a DO block's body, or a string
// inside one, where statements hide among PL/pgSQL's own words and have no command tags.
class EffectScanner {
 public:
  EffectScanner(std::string_view sql, bool standard_strings, std::span<const std::string> functions,
                SqlEffects& effects, int depth)
      : sql_(sql),
        lexer_(sql, standard_strings),
        standard_strings_(standard_strings),
        functions_(functions),
        effects_(effects),
        depth_(depth) {}

  void scan() {
    for (advance(); token_;) {
      if (at_boundary()) {
        advance();
      } else {
        statement();
      }
    }
  }

 private:
  static constexpr int kMaxDepth = 4;

  bool nested() const { return depth_ > 0; }
  void flag(std::uint32_t flags) { effects_.flags |= flags; }

  void advance() {
    previous_ = token_;
    token_ = lexer_.next();
  }
  bool accept(std::string_view word) {
    if (!token_.is(word)) return false;
    advance();
    return true;
  }
  bool at_boundary() const {
    return !token_ || token_.is(';') ||
           (nested() &&
            (token_.is("begin") || token_.is("then") || token_.is("else") || token_.is("loop")));
  }

  void statement() {
    const Token first = token_;
    reset_.reset();
    if (first.is("select") || first.is("update") || first.is("delete")) {
      advance();
    } else {
      opening();
    }
    const bool holds_code = nested() || first.is("do");
    for (; !at_boundary(); advance()) {
      if (is_name(token_)) {
        word();
      } else if (is_string(token_) && (holds_code || first.is("execute") || first.is("explain"))) {
        embedded_string(holds_code);
      }
    }
    if (reset_ && nested()) {
      flag(kHiddenReset);
    } else if (reset_) {
      reset_->end = previous_.text.end() - sql_.begin();
      effects_.resets.push_back(std::move(*reset_));
    }
  }

  void opening() {
    if (token_.is("insert") || token_.is("with") || token_.is("values") || token_.is("table") ||
        token_.is('(')) {
      return;
    }
    if (accept("merge")) return flag(kAdvancesSequence);
    if (!nested()) flag(kUtility);
    if (accept("begin") || accept("start")) return flag(kBegins);
    if (accept("rollback") || accept("abort") || accept("commit") || accept("end")) {
      return flag(nested() ? 0 : kEnds);
    }
    if (accept("set")) return set();
    if (accept("reset")) return reset();
    if (accept("prepare")) return name_statement();
    if (accept("deallocate")) return deallocate();
    if (accept("discard")) return discard();
    if (accept("listen") || accept("unlisten")) return flag(kChannels);
    if (accept("drop") || accept("close")) return flag(kMayUnpin);
    // With pg_temp first in search_path, or built on a temporary table, any object is temporary.
    if (accept("create")) return flag(kTempObjects);
    if (accept("copy") || accept("call") || accept("do")) return flag(kAdvancesSequence);
    if (nested() && accept("load") && (!token_ || is_string(token_) || token_.is('%')))
      flag(kOpaque);
  }

  void word() {
    Token name = token_;
    if (name.kind == TokenKind::QuotedName && name.text.size() > 2) {
      name = {TokenKind::Word, name.text.substr(1, name.text.size() - 2)};
    }
    flag(effect_of_word(name));
    if (name.is("set_config")) {
      set_config();
    } else if (previous_.is("execute")) {
      effects_.statements.push_back({identifier(token_), true});
      flag(kAdvancesSequence);
    } else if (name.is("into") && !previous_.is("insert") && !previous_.is("merge")) {
      flag(kTempObjects);  // as for CREATE
    } else if (name.is("hold") && previous_.is("with")) {
      flag(kHeldCursors);
    } else if (name.is("pg_settings") && set_follows()) {
      flag(kAnySetting);
    } else if (nested() && name.is("execute")) {
      flag(kProbed | kMayUnpin | kAdvancesSequence);
    }
    for (const std::string& function : functions_) {
      if (name.is(function)) flag(kListedFunction);
    }
  }

  // Whether this name is the table of an UPDATE, which `*` and an alias may follow.
  bool set_follows() const {
    SqlLexer ahead = lexer_;
    for (int count = 0; count < 4; ++count) {
      if (ahead.next().is("set")) return true;
    }
    return false;
  }

  // A string that may be code, or the name of a custom setting on its way to set_config.
  void embedded_string(bool may_be_code) {
    const std::string text = unquote(token_);
    const bool plain_name = std::ranges::all_of(
        text, [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '_'; });
    if (plain_name && is_custom_setting(text)) {
      effects_.settings.push_back(text::to_lower(text));
    } else if (may_be_code && depth_ < kMaxDepth) {
      EffectScanner(text, standard_strings_, functions_, effects_, depth_ + 1).scan();
    }
  }

  // A setting's name in any of its spellings; empty if the text breaks off or computes it.
  std::string setting_name() {
    if (accept_scope("time")) return "timezone";
    if (accept_scope("authorization")) return "session_authorization";
    if (accept_scope("xml")) return "xmloption";
    std::string name;
    while (is_name(token_)) {
      if (!is_spelt_plainly(token_)) flag(kOpaque);
      name += text::to_lower(identifier(token_));
      advance();
      if (!token_.is('.')) {
        if (name == "names") return "client_encoding";
        return name == "schema" ? "search_path" : name;
      }
      name += '.';
      advance();
    }
    return {};
  }

  // Skips a keyword, unless it is the first part of a custom name such as local.tenant.
  bool accept_scope(std::string_view word) {
    return token_.is(word) && !SqlLexer(lexer_).next().is('.') && accept(word);
  }

  void set() {
    const bool local = accept_scope("local");
    while (accept_scope("session")) continue;
    if (accept_scope("transaction") || accept_scope("constraints")) return;
    if (accept_scope("characteristics")) return flag(kAnySetting);
    std::string name = setting_name();
    if (name.starts_with("transaction_") && name != "transaction_timeout" &&
        !is_custom_setting(name))
      return;
    if (name == "timezone") accept("zone");
    flag(effect_of_setting(name));
    // Dynamic SQL such as 'SET app.tenant_' || n.
    if (nested() && is_custom_setting(name) && (!token_ || token_.is('%'))) name.clear();
    if (token_.is('=') || token_.is("to")) advance();
    const bool to_default = token_.is("default") || (name == "timezone" && token_.is("local")) ||
                            (name == "client_encoding" && at_boundary());
    if (to_default) reset_ = {name, local, 0};
    if (local) return;
    if (name.empty()) return flag(nested() ? kOpaque : 0);
    const bool sure = !nested() && !to_default && name != "session_authorization";
    flag(sure ? kNamedSettings : kAnySetting);
    if (!to_default || is_custom_setting(name)) effects_.settings.push_back(std::move(name));
  }

  void reset() {
    flag(kAnySetting);
    accept_scope("session");
    const bool all = accept_scope("all");
    std::string name = all ? "" : setting_name();
    flag(all ? kAffectsParsing : effect_of_setting(name) & ~kOpaque);
    if (is_custom_setting(name)) effects_.settings.push_back(name);
    if (all || !name.empty()) reset_ = {std::move(name), false, 0};
  }

  void set_config() {
    SqlLexer ahead = lexer_;
    if (!ahead.next().is('(')) return;
    const Token name = ahead.next();
    Token token = ahead.next();
    const bool computed =
        (!token.is(',') && !(token.is(':') && skip_cast(ahead, token))) || !is_spelt_plainly(name);
    Token before;
    Token last;
    const bool to_null = SqlLexer(ahead).next().is("null");
    for (int depth = name.is('(') ? 1 : 0; token && (depth > 0 || !token.is(')'));
         token = ahead.next()) {
      depth += static_cast<int>(token.is('(')) - static_cast<int>(token.is(')'));
      before = std::exchange(last, token);
    }
    const bool built_in = is_string(name) && !computed && !name.text.contains('.');
    flag(built_in ? effect_of_setting(text::to_lower(unquote(name))) : kAffectsPlans);
    if (before.is(',') && (last.is("true") || last.text == "'t'" || last.text == "'true'")) return;
    if (!computed && is_string(name)) {
      effects_.add_set_config(unquote(name));
      if (nested()) flag(kAnySetting);
      if (to_null) flag(kAnySetting | kHiddenReset);
    } else if (!computed && name.kind == TokenKind::Parameter && !nested()) {
      int number = 0;
      std::from_chars(name.text.begin() + 1, name.text.end(), number);
      effects_.setting_arguments.push_back(number - 1);
    } else {
      flag(kOpaque);
    }
  }

  // Moves past `::type`, and returns whether the argument ends there.
  static bool skip_cast(SqlLexer& ahead, Token& token) {
    while (token.is(':') || token.is('.') || is_name(token)) token = ahead.next();
    return token.is(',');
  }

  void name_statement() {
    if (token_.is("transaction") && is_string(SqlLexer(lexer_).next())) return flag(kEnds);
    flag(kStatements);
    if (is_name(token_)) effects_.statements.push_back({identifier(token_), false, !nested()});
    if (depth_ > 1) flag(kAnyStatement);  // dynamic SQL may go on to complete the name
  }

  void deallocate() {
    if (token_.is("prepare") && is_name(SqlLexer(lexer_).next())) advance();
    if (!token_.is("all")) return name_statement();
    flag(nested() ? kStatements | kAnyStatement : kResetsSession);
  }

  void discard() {
    flag(kMayUnpin);
    if (accept("all")) flag(kResetsSession);
    if (!accept("temp")) accept("temporary");  // which would otherwise read as creating something
  }

  std::string_view sql_;
  SqlLexer lexer_;
  bool standard_strings_;
  std::span<const std::string> functions_;
  SqlEffects& effects_;
  int depth_;
  Token token_;
  Token previous_;
  std::optional<SqlEffects::Reset> reset_;
};

}  // namespace

void SqlEffects::clear() {
  flags = 0;
  fingerprint = 0;
  settings.clear();
  setting_arguments.clear();
  statements.clear();
  resets.clear();
}

void SqlEffects::merge(const SqlEffects& other) {
  flags |= other.flags;
  if (other.fingerprint != 0) fingerprint = other.fingerprint;
  settings.insert(settings.end(), other.settings.begin(), other.settings.end());
  statements.insert(statements.end(), other.statements.begin(), other.statements.end());
}

void SqlEffects::add_set_config(std::string_view name) {
  settings.push_back(text::to_lower(name));
  // Only pg_settings can tell whether a built-in setting was really set, or could be.
  flags |= is_custom_setting(name) ? kNamedSettings : kAnySetting;
  flags |= effect_of_setting(settings.back());
}

void scan_sql(std::string_view sql, bool standard_strings, std::span<const std::string> functions,
              SqlEffects& effects) {
  effects.clear();
  EffectScanner(sql, standard_strings, functions, effects, 0).scan();
  if (effects.has(kPins | kListedFunction | kOpaque)) effects.fingerprint = fingerprint_sql(sql);
}

}  // namespace cistern
