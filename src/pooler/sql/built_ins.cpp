#include "pooler/sql/built_ins.h"

#include <algorithm>
#include <array>
#include <optional>

#include "pooler/config/text.h"
#include "pooler/sql/constants.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;

struct BuiltIn {
  std::string_view name;
  Flags flags;
};
constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {"currval", kReadsSequence | kReadsCurrval},
    {"lastval", kReadsSequence},
    {"nextval", kAdvancesSequence | kRunsCode},
    {"setval", kAdvancesSequence | kSetsSequence | kRunsCode},
    {"setseed", kUntraceable},
    {"current_setting", kReadsSession},
    {"pg_advisory_lock", kAdvisoryLocks},
    {"pg_advisory_lock_shared", kAdvisoryLocks},
    {"pg_try_advisory_lock", kAdvisoryLocks},
    {"pg_try_advisory_lock_shared", kAdvisoryLocks},
    {"pg_advisory_unlock", kMayUnpin},
    {"pg_advisory_unlock_shared", kMayUnpin},
    {"pg_advisory_unlock_all", kMayUnpin},
    {"pg_listening_channels", kChannels},
    {"pg_prepared_statement", kListsStatements},
    {"pg_backend_pid", kNamesProcess},
    {"pg_cancel_backend", kNamesProcess},
    {"pg_terminate_backend", kNamesProcess},
    {"pg_backup_start", kPrivateState},
    {"pg_start_backup", kPrivateState},
    {"pg_replication_origin_session_setup", kPrivateState},
    {"query_to_xml", kOpaque},
    {"query_to_xmlschema", kOpaque},
    {"query_to_xml_and_xmlschema", kOpaque},
    {"table_to_xml", kOpaque},
    {"table_to_xml_and_xmlschema", kOpaque},
    {"schema_to_xml", kOpaque},
    {"schema_to_xml_and_xmlschema", kOpaque},
    {"database_to_xml", kOpaque},
    {"database_to_xml_and_xmlschema", kOpaque},
    {"ts_stat", kOpaque},
    {"ts_rewrite", kOpaque},
    // These check a value against whatever domain an argument names.
    {"array_in", kOpaque},
    {"domain_in", kOpaque},
    {"multirange_in", kOpaque},
    {"range_in", kOpaque},
    {"record_in", kOpaque},
    {"pg_input_error_info", kOpaque},
    {"pg_input_is_valid", kOpaque},
});

const BuiltIn* find_built_in(const Token& word) {
  const auto found = std::ranges::find_if(kBuiltIns, [&](auto& it) { return word.is(it.name); });
  return found != kBuiltIns.end() ? &*found : nullptr;
}

bool makes_slot(const Token& word) {
  return word.is("pg_create_logical_replication_slot") ||
         word.is("pg_create_physical_replication_slot");
}

// One argument of a call.
struct Argument {
  Token first;
  bool alone = false;  // `first` is all of it, but for casts
  bool may_read_sequence = false;

  std::optional<std::string> constant() const {
    if (!alone || !is_string(first) || !is_spelt_plainly(first)) return std::nullopt;
    return unquote(first);
  }
  bool is_variable() const {
    return alone && (is_name(first) || first.kind == TokenKind::Parameter);
  }
  bool is_true() const {
    const std::string value = text::to_lower(constant().value_or(""));
    return alone && (first.is("true") || value == "t" || value == "true" || value == "on");
  }
};

// Reads through the comma or parenthesis that ends the argument. Empty if the call has ended.
class ArgumentReader {
 public:
  explicit ArgumentReader(const SqlLexer& after_parenthesis) : lexer_(after_parenthesis) {}

  Argument next() {
    if (ended_) return {};
    Argument argument{lexer_.next(), true};
    bool in_cast = false;
    int depth = 0;
    // Calls nested in one another must not make the scan quadratic.
    constexpr int kMostTokens = 1000;
    Token token = argument.first;
    for (int count = 0; token && count < kMostTokens; ++count, token = lexer_.next()) {
      if (depth == 0 && (token.is(',') || token.is(')'))) break;
      depth += static_cast<int>(token.is('(') || token.is('[')) -
               static_cast<int>(token.is(')') || token.is(']'));
      in_cast |= token.is(':');
      argument.may_read_sequence |= token.is("currval") || token.is("lastval") ||
                                    token.kind == TokenKind::QuotedName || count + 1 == kMostTokens;
      const bool of_cast = in_cast && (token.is(':') || token.is('.') || is_name(token));
      if (count > 0 && !of_cast) argument.alone = false;
    }
    ended_ = !token.is(',');
    return argument;
  }

  bool ended() const { return ended_; }
  Token next_token() { return lexer_.next(); }

 private:
  SqlLexer lexer_;
  bool ended_ = false;
};

// As Fact::Path has it.
std::string choice_in(const Argument& value) {
  if (const auto constant = value.constant()) return '=' + *constant;
  const bool is_parameter = value.alone && value.first.kind == TokenKind::Parameter;
  return is_parameter ? std::string(value.first.text.substr(1)) : "";
}

void scan_set_config(const SqlLexer& rest, bool indirect, SqlEffects& effects) {
  ArgumentReader arguments(rest);
  const Argument name = arguments.next();
  const Argument value = arguments.next();
  const bool local = arguments.next().is_true();
  const auto constant = name.alone ? name.constant() : constant_text(rest);
  // In dynamic SQL, a % stands for what is put in.
  if (constant && !(indirect && constant->contains('%'))) {
    effects.add_set_config(*constant, local, indirect);
    effects.add_choice(text::to_lower(*constant), indirect ? "" : choice_in(value));
    if (text::to_lower(*constant) == "role" && value.constant() == "none")
      effects.flags |= kDropsRole;
    if (!value.first.is("null")) return;
    effects.flags |= kHiddenReset | (local ? 0 : kAnySetting);
    effects.add(
        {local ? Fact::Kind::ResetsLocally : Fact::Kind::Resets, true, text::to_lower(*constant)});
    return;
  }
  effects.flags |= kAffectsPlans;
  if (name.alone && name.first.kind == TokenKind::Parameter && !indirect) {
    const int number = text::whole_number<int>(name.first.text.substr(1)).value_or(0);
    effects.setting_arguments.push_back({number, local, choice_in(value)});
  } else if (!local) {
    effects.flags |= kUntraceable;
  } else if (indirect) {
    effects.flags |= kComputesSetting | (name.is_variable() ? kDefinesArgument : 0);
  }
}

// Such a slot is its session's, and goes at that session's next error.
bool makes_temporary_slot(ArgumentReader arguments) {
  for (int position = 1; !arguments.ended(); ++position) {
    const Argument argument = arguments.next();
    if (argument.first.is("temporary") || (position == 3 && argument.is_true())) return true;
  }
  return false;
}

void scan_sequence(const Argument& sequence, bool indirect, SqlEffects& effects) {
  const auto name = sequence.constant();
  Token last;
  for (SqlLexer parts(name ? std::string_view(*name) : ""); const Token part = parts.next();) {
    last = part;
  }
  if (!name || !is_name(last)) {
    effects.flags |= kAnySequence;
    return;
  }
  effects.add({Fact::Kind::Sequence, indirect, *name});
  effects.mentions.add(Mentions::Use::Read, last);
}

}  // namespace

bool touches_session(const Token& word) {
  return word.is("set_config") || makes_slot(word) || find_built_in(word) != nullptr;
}

Token first_name(SqlLexer rest) {
  const Token first = rest.next();
  return first.is("pg_catalog") && rest.next().is('.') ? rest.next() : first;
}

bool takes_empty_as_unset(SqlLexer rest) {
  ArgumentReader arguments(rest);
  arguments.next();
  return arguments.next().is_true() && arguments.next_token().is(',') &&
         arguments.next_token().text == "''";
}

void scan_built_in(const Token& word, const Token& next, const SqlLexer& rest, bool indirect,
                   SqlEffects& effects) {
  const bool called = next.is('(');
  if (word.is("set_config")) {
    if (called) scan_set_config(rest, indirect, effects);
    return;
  }
  if (called && makes_slot(word)) {
    if (makes_temporary_slot(ArgumentReader(rest))) effects.flags |= kPrivateState;
    return;
  }
  const BuiltIn* found = find_built_in(word);
  if (found == nullptr) return;
  Flags flags = found->flags;
  if ((flags & kReadsSequence) != 0 && (indirect || !called)) flags = kCodeReadsSequence;
  effects.flags |= flags;
  const Argument first = called ? ArgumentReader(rest).next() : Argument{};
  // Of calls within calls, only the outermost can be replaced by its value.
  if ((flags & kReadsCurrval) != 0 && first.may_read_sequence) effects.flags |= kCodeReadsSequence;
  if ((flags & kAdvancesSequence) != 0) scan_sequence(first, indirect, effects);
  if (flags != kReadsSession) return;
  if (first.alone && first.first.kind == TokenKind::Parameter && !indirect) {
    return effects.add({Fact::Kind::Reads, false, std::string(first.first.text)});
  }
  const auto constant = first.alone || !called ? first.constant() : constant_text(rest);
  if (indirect && called && !constant)
    effects.flags |= kComputesSetting | (first.is_variable() ? kReadsArgument : 0);
  const std::string name = text::to_lower(constant.value_or(""));
  const bool is_set = effects.has(Fact::Kind::Sets, name) || effects.has(Fact::Kind::Defines, name);
  if (is_custom_setting(name) && !is_set) effects.add({Fact::Kind::Reads, indirect, name});
}

}  // namespace cistern
