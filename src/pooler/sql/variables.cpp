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

// A string that makes a setting, unless it begins the operand of an EXECUTE and so runs as it is.
bool is_loose_command(const SqlEditor& tokens, std::size_t at) {
  if (!is_string(tokens[at])) return false;
  const std::string sql = text::to_lower(unquote(tokens[at]));
  bool sets = sql.contains("set_config");
  const SqlEditor words(sql, {});
  for (std::size_t i = 0; i < words.size(); ++i)
    sets |= words[i].is("set") && (i == 0 || words[i - 1].is(';'));
  const bool is_argument =
      tokens[at - 1].is('(') && is_any_of(tokens[at - 2], {"format", "concat"});
  return sets && !tokens[at - (is_argument ? 3 : 1)].is("execute");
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
  Variables(std::string_view code, std::span<const NamedValue> parameters)
      : tokens_(code, {}), standings_(standings_in(tokens_)) {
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
      std::size_t value_start = 0;
      for (std::size_t at = first; at < end; ++at) {
        if (at == value) value_start = text.size();
        append(at, at != first, text);
      }
      if (value) {
        variable(first).value = constant_text(SqlLexer(std::string_view(text).substr(value_start)));
      }
      if (tokens_[end]) append(end, false, text);
    });
    return text;
  }

 private:
  struct Variable {
    std::optional<std::string> value;
    int assignments = 0;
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

  // Where the value begins, if the statement gives one to a variable of text.
  std::optional<std::size_t> value_in(std::size_t first, std::size_t end) const {
    if (first == end || !may_be_variable(first) || !tokens_[end].is(';')) return std::nullopt;
    std::size_t at = first + 1;
    if (declaring_ && tokens_[at].is("constant")) ++at;
    if (declaring_ && !is_text_type(tokens_[at++])) return std::nullopt;
    if (tokens_[at].is(':')) ++at;
    if (!tokens_[at].is('=') && !(declaring_ && tokens_[at].is("default"))) return std::nullopt;
    return at + 1 < end ? std::optional(at + 1) : std::nullopt;
  }

  // Whatever may be changed in a way that is not followed counts as assigned twice.
  void count(std::size_t first, std::size_t end) {
    const bool is_bare = declaring_ && !in_body_ && end == first + 2 &&
                         is_text_type(tokens_[first + 1]) && may_be_variable(first) &&
                         variable(first).assignments == 0;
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

  const std::string* constant_at(std::size_t at) {
    const Token& next = tokens_[at + 1];
    const bool names_argument =
        (next.is('=') && tokens_[at + 2].is('>')) || (next.is(':') && tokens_[at + 2].is('='));
    if (!may_be_variable(at) || tokens_[at - 1].is('.') || tokens_[at - 1].is(':') ||
        next.is('.') || next.is('(') || names_argument) {
      return nullptr;
    }
    const Standing& standing = standings_[at];
    if (standing.builds_command || (standing.sees_columns && is_name(tokens_[at]))) return nullptr;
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
    const std::string* value = substitutes ? constant_at(at + (is_wrapped ? 2 : 0)) : nullptr;
    if (value == nullptr) return void(text += tokens_[at].text);
    text += ' ' + in_single_quotes(*value);
    if (is_wrapped) at += 3;
  }

  SqlEditor tokens_;
  std::vector<Standing> standings_;
  std::vector<Variable> variables_;
  absl::flat_hash_map<std::string, std::size_t> keys_;  // places in that
  bool declaring_ = false;
  bool in_body_ = false;  // past the outermost declarations
};

}  // namespace

std::string with_constants(std::string_view code, std::span<const NamedValue> parameters) {
  return Variables(code, parameters).substituted();
}

}  // namespace cistern
