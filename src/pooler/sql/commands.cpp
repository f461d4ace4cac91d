#include "pooler/sql/commands.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/dialect.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;
using Target = SettingCommand::Target;

class Words {
 public:
  explicit Words(const SqlLexer& lexer) : lexer_(lexer) { take(); }

  const Token& now() const { return token_; }
  bool at_end() const { return !token_ || token_.is(';'); }
  Token take() { return std::exchange(token_, lexer_.next()); }

  // Skips a keyword, unless it is the first part of a name such as local.tenant.
  bool accept(std::string_view word) {
    return token_.is(word) && !SqlLexer(lexer_).next().is('.') && take();
  }
  bool accept_any(std::initializer_list<std::string_view> words) {
    return std::ranges::any_of(words, [this](std::string_view word) { return accept(word); });
  }
  // Moves to the statement's end, or to after `word`, and returns whether it found that.
  bool seek(std::string_view word) {
    while (!at_end()) {
      if (take().is(word)) return true;
    }
    return false;
  }
  std::string take_name() {
    return is_string(token_) ? unquote(take()) : is_name(token_) ? identifier(take()) : "";
  }

 private:
  SqlLexer lexer_;
  Token token_;
};

bool accept_create_temp_table(Words& words) {
  if (!words.accept("create")) return false;
  words.accept_any({"global", "local"});
  return words.accept_any({"temp", "temporary"}) && words.accept("table");
}

// `words` is at DEFAULT.
bool has_plain_default(Words words) {
  words.take();
  if (words.accept("now")) {
    if (!words.take().is('(') || !words.take().is(')')) return false;
  } else if (!words.accept_any({"null", "true", "false", "current_timestamp"}) &&
             words.take().kind != TokenKind::Number) {
    return false;
  }
  return words.now().is(',') || words.now().is(')') || words.now().is("not");
}

void read_setting_name(Words& words, SettingCommand& command) {
  std::string& name = command.name;
  command.target = Target::Named;
  if (words.accept("time")) name = "timezone";
  if (words.accept("authorization")) name = "session_authorization";
  if (words.accept("xml")) name = "xmloption";
  if (!name.empty()) return;
  while (is_name(words.now())) {
    if (!is_spelt_plainly(words.now())) command.target = Target::Computed;
    name += text::to_lower(identifier(words.take()));
    if (!words.now().is('.')) break;
    name += words.take().text;
  }
  // A placeholder stands where dynamic SQL puts something in.
  if (name.empty() || name.ends_with('.') || name.contains('%')) command.target = Target::Computed;
  if (name == "names") name = "client_encoding";
  if (name == "schema") name = "search_path";
}

}  // namespace

bool SettingCommand::drops_role() const {
  const std::string lower = text::to_lower(value);
  return name == "role" && (lower == "none" || lower == "'none'" || lower == "\"none\"");
}

SettingCommand read_set(SqlLexer rest) {
  Words words(rest);
  SettingCommand command{.local = words.accept("local")};
  while (words.accept("session")) continue;
  if (words.accept("transaction")) return {.of_transaction = true};
  if (words.accept("constraints")) return {};
  if (words.accept("characteristics")) return {.target = Target::Several};
  // A parenthesis follows the SET of an UPDATE or an ALTER.
  if (words.at_end() || words.now().is('(')) return {};
  read_setting_name(words, command);
  const std::string& name = command.name;
  for (const std::string_view own : {"isolation", "read_only", "deferrable"}) {
    if (name.starts_with("transaction_") && name.substr(12) == own) return {.of_transaction = true};
  }
  if (name == "timezone") words.accept("zone");
  if (words.now().is('%') && is_custom_setting(name)) command.target = Target::Computed;
  if (words.now().is('=') || words.now().is("to")) words.take();
  command.to_default = words.now().is("default") ||
                       (name == "timezone" && words.now().is("local")) ||
                       (name == "client_encoding" && words.at_end());
  if ((effect_of_setting(name) & kMovesNames) == 0) return command;
  while (!words.at_end()) command.value += words.take().text;
  return command;
}

SettingCommand read_reset(SqlLexer rest) {
  Words words(rest);
  words.accept("session");
  SettingCommand command{.target = Target::Several, .to_default = true};
  if (!words.accept("all")) read_setting_name(words, command);
  return command;
}

std::string language_of_block(SqlLexer rest) {
  Words words(rest);
  return words.seek("language") ? words.take_name() : "plpgsql";
}

DdlCommand read_ddl(const Token& verb, SqlLexer rest) {
  if (verb.is("grant") || verb.is("revoke") || verb.is("reassign")) return {kChangesAccess};
  Words words(rest);
  if (words.accept("or")) words.accept("replace");
  if (words.accept("database")) return {kAffectsDatabase | kChangesAccess};
  if (words.accept_any({"role", "user", "group", "owned"})) return {kChangesAccess};
  // What is dropped does less than the catalog says, which is safe.
  if (verb.is("drop")) return {kMayUnpin};
  if (words.accept("system")) return {};
  words.accept_any({"global", "local"});
  const bool temporary = words.accept_any({"temp", "temporary"});
  // With pg_temp first in search_path, or built on a temporary table, any object is temporary.
  const Flags flags = kTempObjects | kShapesTemp | kMayUnpin;
  if (temporary && words.accept("table")) return {flags, words.seek("as")};
  words.accept_any({"constraint", "recursive", "event"});
  const bool stores =
      words.accept_any({"function", "procedure", "routine", "trigger", "view", "rule", "policy",
                        "schema", "sequence", "type", "cast", "operator", "aggregate"});
  const bool is_empty = verb.is("create") && words.accept("table") && !words.seek("as");
  const bool has_script = words.accept("extension");
  return {flags | kChangesCatalog | (has_script ? kOpaque : 0), !stores && !is_empty};
}

std::optional<std::string> emptied_temp_table(std::string_view sql) {
  Words words{SqlLexer(sql)};
  if (!accept_create_temp_table(words) || !is_dialect_free(sql)) return std::nullopt;
  if (words.accept("if")) words.seek("exists");
  std::string name = words.take_name();
  if (!words.now().is('(')) return std::nullopt;
  // These make it depend on other objects, on settings, or on what dynamic SQL puts in.
  for (; !words.at_end() && !words.now().is("commit"); words.take()) {
    const Token& word = words.now();
    if (is_any_of(word, {"like", "references", "inherits", "check", "generated", "exclude"}) ||
        word.is('%') || (word.is("default") && !has_plain_default(words))) {
      break;
    }
  }
  const bool emptied = words.accept("commit") && words.accept("delete") && words.accept("rows");
  return emptied && words.at_end() ? std::optional(std::move(name)) : std::nullopt;
}

bool is_temp_table_with_sequence(std::string_view sql) {
  Words words{SqlLexer(sql)};
  if (!accept_create_temp_table(words)) return false;
  for (; !words.at_end(); words.take()) {
    if (words.accept_any({"serial", "smallserial", "bigserial", "serial2", "serial4", "serial8",
                          "identity", "nextval", "including", "inherits"})) {
      return true;
    }
  }
  return false;
}

std::optional<std::string> database_to_vacate(std::string_view sql) {
  Words words{SqlLexer(sql)};
  const Token verb = words.take();
  const bool is_ddl = verb.is("create") || verb.is("drop") || verb.is("alter");
  if (!is_ddl || !words.accept("database")) return std::nullopt;
  if (verb.is("drop") && words.accept("if")) words.accept("exists");
  std::string name = words.take_name();
  if (verb.is("create")) {
    const bool copies = words.seek("template");
    if (words.now().is('=')) words.take();
    return copies && !words.now().is("default") ? words.take_name() : "template1";
  }
  const bool moves = words.accept("rename") || words.seek("tablespace");
  return verb.is("drop") || moves ? std::optional(std::move(name)) : std::nullopt;
}

}  // namespace cistern
