#include "pooler/sql/variables.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/sql/editor.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace sql_tokens;

// Where a token stands in its body.
struct Standing {
  bool always_runs = false;     // before anything that follows it
  bool sees_columns = false;    // whose names may hide those of variables
  bool builds_command = false;  // in a way that may change it again before it runs
};

bool is_keyword_at(const SqlEditor& tokens, std::size_t at) {
  return !tokens[at - 1].is('.') && !tokens[at - 1].is("as") && !tokens[at - 1].is("end");
}

// Whether the `=` at `sign` assigns to a variable that is used for nothing but EXECUTE.
bool fills_statement_variable(const SqlEditor& tokens, std::size_t sign) {
  if (!tokens[sign].is('=') || !tokens[sign - 1].is(':')) return false;
  const std::size_t target = sign - (tokens[sign - 2].is("text") ? 3 : 2);
  const auto begins_statement = [&](std::size_t at) {
    return tokens[at - 1].is(';') || is_any_of(tokens[at - 1], {"declare", "begin"});
  };
  if (!is_name(tokens[target]) || !begins_statement(target)) return false;
  const std::string name = identifier(tokens[target]);
  bool is_executed = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at].kind == TokenKind::Parameter) return false;  // which may be the same variable
    if (at == target || !is_name(tokens[at]) || identifier(tokens[at]) != name) continue;
    const bool executes = tokens[at - 1].is("execute") && tokens[at + 1].is(';');
    const bool declares =
        begins_statement(at) && tokens[at + 1].is("text") && tokens[at + 2].is(';');
    if (!executes && !declares) return false;
    is_executed |= executes;
  }
  return is_executed;
}

// A string that makes a setting, unless it begins the operand of an EXECUTE, or the value of a
// variable for one, and so runs as it is.
bool is_loose_command(const SqlEditor& tokens, std::size_t at) {
  if (!is_string(tokens[at])) return false;
  const std::string sql = text::to_lower(unquote(tokens[at]));
  bool sets = sql.contains("set_config");
  const SqlEditor words(sql, {});
  for (std::size_t i = 0; i < words.size(); ++i)
    sets |= words[i].is("set") && (i == 0 || words[i - 1].is(';'));
  const bool is_argument =
      tokens[at - 1].is('(') && is_any_of(tokens[at - 2], {"format", "concat"});
  const std::size_t before = at - (is_argument ? 3 : 1);
  return sets && !tokens[before].is("execute") && !fills_statement_variable(tokens, before);
}

// Puts the constants of `EXECUTE 'command' USING …` into the command.
std::string with_using_constants(std::string_view statement) {
  SqlEditor tokens(statement, {});
  const Token& command = tokens[1];
  std::size_t list = 2;
  if (tokens[list].is("into")) {
    while (tokens[list] && !tokens[list].is("using")) ++list;
  }
  const bool is_exact =
      command.kind == TokenKind::DollarString || (is_string(command) && is_spelt_plainly(command));
  if (!is_exact || !tokens[list].is("using")) return std::string(statement);
  const std::string sql = unquote(command);
  // Each level of nesting would double the quotes.
  if (text::to_lower(sql).contains("execute")) return std::string(statement);
  const ArgumentList values = read_arguments(SqlLexer(tokens.text(list + 1, tokens.size() - 1)));
  tokens.replace(1, 1, in_single_quotes(with_constants(sql, values)));
  return tokens.result().value_or("");
}

std::vector<Standing> standings_in(const SqlEditor& tokens) {
  std::vector<Standing> all(tokens.size());
  Standing statement;
  std::size_t first = 0;
  int depth = 0;  // of all that an END closes
  int cases = 0;  // open in this statement, so that THEN begins no other
  bool has_handler = false;
  for (std::size_t at = 0; at <= tokens.size(); ++at) {
    const Token& token = tokens[at];
    if (is_keyword_at(tokens, at)) {
      depth += static_cast<int>(is_any_of(token, {"begin", "if", "case", "loop"})) -
               static_cast<int>(token.is("end"));
      cases += static_cast<int>(token.is("case")) - static_cast<int>(cases > 0 && token.is("end"));
    }
    has_handler |= token.is("exception") && tokens[at + 1].is("when");
    statement.sees_columns |= is_any_of(token, {"from", "update", "insert", "merge"});
    statement.builds_command |= is_loose_command(tokens, at);
    if (!token || token.is(';') || (cases == 0 && is_any_of(token, {"then", "else", "loop"}))) {
      statement.always_runs = depth <= 1;
      for (; first <= at && first < all.size(); ++first) all[first] = statement;
      statement = {};
      cases = 0;
    }
  }
  for (Standing& each : all) each.always_runs &= !has_handler;
  return all;
}

// The variables of one body, as far as its statements have been read.
class Variables {
 public:
  Variables(std::string_view code, std::span<const NamedValue> parameters,
            const VariableScope& scope)
      : scope_(scope), tokens_(code, {}), standings_(standings_in(tokens_)) {
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      keys_['$' + std::to_string(i + 1)] = keys_[parameters[i].name] = variables_.size();
      variables_.push_back({.value = parameters[i].value, .assignments = 1});
    }
    for_each_statement([this](std::size_t first, std::size_t end) { count(first, end); });
  }

  std::string substituted() && {
    std::string text;
    for_each_statement([&](std::size_t first, std::size_t end) {
      const auto value = value_in(first, end);
      const std::size_t start = text.size();
      std::size_t value_start = 0;
      for (std::size_t at = first; at < end; ++at) {
        if (at == value) value_start = text.size();
        append(at, at != first, text);
      }
      if (value) {
        auto constant = constant_text(SqlLexer(std::string_view(text).substr(value_start)));
        Variable& target = variable(first);
        target.value = constant && constant->size() <= target.longest ? constant : std::nullopt;
      } else if (tokens_[first].is("execute") && in_body_) {
        text.replace(start, text.size(), with_using_constants(text.substr(start)));
      }
      if (tokens_[end]) append(end, false, text);
    });
    return text;
  }

 private:
  struct Variable {
    std::optional<std::string> value;
    int assignments = 0;
    std::size_t longest = std::string::npos;  // that its type keeps as it is
  };

  template <typename Visit>
  void for_each_statement(Visit visit) {
    declaring_ = in_body_ = false;
    for (std::size_t first = 0, end = 0; first < tokens_.size(); first = ++end) {
      while (tokens_[end] && !tokens_[end].is(';') &&
             !is_any_of(tokens_[end], {"declare", "begin", "then", "else", "loop"})) {
        ++end;
      }
      visit(first, end);
      declaring_ = tokens_[end].is("declare") || (declaring_ && !tokens_[end].is("begin"));
      in_body_ |= tokens_[end].is("begin");
    }
  }

  bool may_be_variable(std::size_t at) const {
    return is_name(tokens_[at]) || tokens_[at].kind == TokenKind::Parameter;
  }

  Variable& variable(std::size_t at) {
    const Token& token = tokens_[at];
    const auto [key, is_new] = keys_.try_emplace(
        is_name(token) ? identifier(token) : std::string(token.text), variables_.size());
    if (is_new) variables_.emplace_back();
    return variables_[key->second];
  }

  // The type of the variable that the statement declares, if that is of text, and where it ends.
  std::optional<std::pair<TextType, std::size_t>> declared_in(std::size_t first,
                                                              std::size_t end) const {
    if (!declaring_ || first == end || !may_be_variable(first)) return std::nullopt;
    const std::size_t at = first + (tokens_[first + 1].is("constant") ? 2 : 1);
    const auto type = text_type(SqlLexer(tokens_.text(at, end - 1)));
    return type ? std::optional(std::pair(*type, at + type->tokens)) : std::nullopt;
  }

  // Where the value begins, if the statement gives one to a variable of text.
  std::optional<std::size_t> value_in(std::size_t first, std::size_t end) const {
    if (first == end || !may_be_variable(first) || !tokens_[end].is(';')) return std::nullopt;
    const auto declared = declared_in(first, end);
    if (declaring_ && !declared) return std::nullopt;
    std::size_t at = declared ? declared->second : first + 1;
    if (tokens_[at].is(':')) ++at;
    if (!tokens_[at].is('=') && !(declaring_ && tokens_[at].is("default"))) return std::nullopt;
    return at + 1 < end ? std::optional(at + 1) : std::nullopt;
  }

  // Whatever may be changed in a way that is not followed counts as assigned twice.
  void count(std::size_t first, std::size_t end) {
    const auto declared = declared_in(first, end);
    if (declared) variable(first).longest = declared->first.longest;
    const bool is_bare =
        declared && !in_body_ && declared->second == end && variable(first).assignments == 0;
    if (is_bare) return;
    if (value_in(first, end)) {
      const bool is_certain = declaring_ ? !in_body_ : standings_[first].always_runs;
      variable(first).assignments += is_certain ? 1 : 2;
      return;
    }
    const bool changes_all =
        tokens_[first].is("get") ||
        (declaring_ && is_any_of(tokens_[first + 1], {"alias", "cursor", "scroll", "no"}));
    // A procedure may change its arguments, which matters only to what follows.
    const bool may_return = tokens_[first].is("call") && end + 3 < tokens_.size();
    bool in_targets = true;
    for (std::size_t at = first; at < end; ++at) {
      const Token& before = tokens_[at - 1];
      in_targets = is_any_of(before, {"into", "strict", "for", "foreach"}) ||
                   (in_targets && (at == first || before.is(',') || before.is('.') ||
                                   tokens_[at].is(',') || tokens_[at].is('.')));
      if ((in_targets || changes_all || may_return) && may_be_variable(at))
        variable(at).assignments += 2;
    }
  }

  // Whether the token is the function's name before a parameter's, and no record is called so.
  bool qualifies(std::size_t at) {
    return is_name(tokens_[at]) && tokens_[at + 1].is('.') && !tokens_[at - 1].is('.') &&
           identifier(tokens_[at]) == scope_.function && variable(at).assignments == 0;
  }

  const std::string* constant_at(std::size_t at, bool is_qualified) {
    const Token& next = tokens_[at + 1];
    const bool names_argument =
        (next.is('=') && tokens_[at + 2].is('>')) || (next.is(':') && tokens_[at + 2].is('='));
    if (!may_be_variable(at) || (tokens_[at - 1].is('.') && !is_qualified) ||
        tokens_[at - 1].is(':') || next.is('.') || next.is('(') || names_argument) {
      return nullptr;
    }
    const Standing& standing = standings_[at];
    const bool may_be_column = standing.sees_columns && is_name(tokens_[at]);
    if (standing.builds_command || (may_be_column && !scope_.ignores_columns)) return nullptr;
    const Variable& found = variable(at);
    return found.assignments == 1 && found.value ? &*found.value : nullptr;
  }

  // Appends the token at `at`, and moves to the last that this takes.
  void append(std::size_t& at, bool substitutes, std::string& text) {
    const Token& before = tokens_[at - 1];
    if (before && before.text.end() != tokens_[at].text.begin()) text += ' ';
    // These make no difference to a setting's name.
    const bool is_wrapped = is_any_of(tokens_[at], {"lower", "upper", "quote_ident"}) &&
                            tokens_[at + 1].is('(') && tokens_[at + 3].is(')');
    const bool is_qualified = qualifies(at);
    const std::string* value =
        substitutes ? constant_at(at + (is_wrapped || is_qualified ? 2 : 0), is_qualified)
                    : nullptr;
    if (value == nullptr) return void(text += tokens_[at].text);
    text += ' ' + in_single_quotes(*value);
    at += is_wrapped ? 3 : is_qualified ? 2 : 0;
  }

  VariableScope scope_;
  SqlEditor tokens_;
  std::vector<Standing> standings_;
  std::vector<Variable> variables_;
  absl::flat_hash_map<std::string, std::size_t> keys_;  // places in that
  bool declaring_ = false;
  bool in_body_ = false;  // past the outermost declarations
};

}  // namespace

std::string with_constants(std::string_view code, std::span<const NamedValue> parameters,
                           const VariableScope& scope) {
  return Variables(code, parameters, scope).substituted();
}

}  // namespace cistern
