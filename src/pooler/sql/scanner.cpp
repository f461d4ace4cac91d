#include "pooler/sql/scanner.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "pooler/config/text.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/built_ins.h"
#include "pooler/sql/commands.h"
#include "pooler/sql/create_tracker.h"
#include "pooler/sql/interpreters.h"
#include "pooler/sql/string_expressions.h"
#include "pooler/sql/string_uses.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"

namespace cistern {
namespace {

using namespace effect;
using namespace sql_tokens;
using Kind = Fact::Kind;
using Target = SettingCommand::Target;

constexpr int kMaxDepth = 4;

// Reads SQL statement by statement. At a depth above zero it reads a body of code, or a string
// inside one, where statements hide among PL/pgSQL's own words and have no command tags.
class Scanner {
 public:
  Scanner(std::string_view sql, bool standard_strings, SqlEffects& effects, int depth,
          std::size_t& budget)
      : sql_(sql),
        rest_(sql, standard_strings),
        standard_strings_(standard_strings),
        effects_(effects),
        finder_(effects.mentions),
        budget_(budget),
        expressions_(budget),
        uses_(sql, standard_strings),
        depth_(depth),
        next_(rest_.next()) {}

  void scan() {
    for (advance(); token_;) {
      if (depth_ == 1) declaring_ = token_.is("declare") || (declaring_ && !token_.is("begin"));
      at_boundary() ? advance() : statement();
    }
  }

 private:
  // What the rest of a statement is.
  enum class Body : std::uint8_t {
    Inert,  // nothing in it runs
    Query,
    Block,  // DO: its strings are code
    ForeignBlock,
  };

  struct OpenCall {
    Token name;
    SqlLexer arguments;
    int depth;  // of parentheses
  };

  bool nested() const { return depth_ > 0; }
  void flag(Flags flags) { effects_.flags |= flags; }
  void scan_code(std::string_view code) {
    if (depth_ < kMaxDepth) Scanner(code, standard_strings_, effects_, depth_ + 1, budget_).scan();
  }

  void advance() {
    previous_ = std::exchange(token_, next_);
    after_token_ = rest_;
    next_ = rest_.next();
  }
  bool at_boundary() const {
    return !token_ || token_.is(';') ||
           (nested() && (token_.is("begin") || token_.is("loop") ||
                         (cases_ == 0 && (token_.is("then") || token_.is("else")))));
  }

  void statement() {
    const Token first = token_;
    reset_.reset();
    const bool copies_table = first.is("copy") && !next_.is('(');
    Body body = first.is("select") ? Body::Query : opening();
    // A variable may be named like a command, as in `lock bool := f()`.
    if (declaring_ && body == Body::Inert) body = Body::Query;
    const bool creates = !nested() && first.is("create");
    CreateTracker creation;
    for (; !at_boundary() || (token_ && creation.is_nested()); advance()) {
      if (creates) creation.see(token_);
      if (!open_calls_.empty()) follow_calls();
      if (body == Body::Query) {
        // What a table is copied from, such as STDIN, is no relation.
        if (!copies_table || !token_.is("from")) finder_.see(token_, next_, rest_);
        if (is_name(token_)) word(first);
      }
      if (body == Body::Query && nested()) {
        if (StringExpressions::begins_at(token_, next_)) built_sql(first);
      } else if (body != Body::Inert && is_string(token_)) {
        string(first, body);
      }
    }
    while (!open_calls_.empty()) close_call();
    cases_ = 0;
    inserted_ |= std::exchange(inserts_, false);
    if (finder_.end_statement()) flag(kRunsCode);
    if (first.is("create")) create({first.text.begin(), previous_.text.end()});
    if (reset_ && nested()) {
      flag(kHiddenReset);
      effects_.add(
          {reset_->local ? Kind::ResetsLocally : Kind::Resets, true, std::move(reset_->name)});
    } else if (reset_) {
      reset_->end = previous_.text.end() - sql_.begin();
      effects_.resets.push_back(std::move(*reset_));
    }
  }

  bool opens(std::initializer_list<std::string_view> verbs) const {
    return std::ranges::any_of(verbs, [this](std::string_view verb) { return token_.is(verb); });
  }

  Body opening() {
    if (opens({"insert", "update", "delete", "with", "values", "table", "merge"}) ||
        token_.is('(')) {
      return Body::Query;
    }
    // In PL/pgSQL most verbs are also good names for a variable.
    if (nested() && (next_.is(':') || next_.is('=') || next_.is('.'))) return Body::Query;
    if (!nested()) flag(kUtility | (token_.is("lock") ? kPrecedesSnapshot : 0));
    if (token_.is("do")) {
      flag(kRunsCode);
      language_ = language_of_block(after_token_);
      return language_ == "plpgsql" ? Body::Block : Body::ForeignBlock;
    }
    if (opens({"create", "alter", "drop", "grant", "revoke", "reassign"})) return ddl();
    return command() ? Body::Inert : other_command();
  }

  // Returns whether it is one of the commands that name nothing else.
  bool command() {
    if (opens({"begin", "start"})) {
      flag(nested() ? 0 : kBegins);
    } else if (opens({"rollback", "abort", "commit"}) || (token_.is("end") && !nested())) {
      flag(nested() ? 0 : kEnds);
    } else if (opens({"set", "reset"})) {
      setting(token_.is("set") ? read_set(after_token_) : read_reset(after_token_));
    } else if (token_.is("show")) {
      show();
    } else if (token_.is("deallocate")) {
      deallocate();
    } else if (token_.is("discard")) {
      discard();
    } else if (opens({"listen", "unlisten"})) {
      flag(kChannels);
    } else if (token_.is("load")) {
      load();
    } else if (token_.is("close")) {
      flag(kMayUnpin);
    } else if ((token_.is("comment") && next_.is("on")) ||
               (token_.is("security") && next_.is("label"))) {
      flag(kAnnotates);
      fire_event_triggers();
    } else {
      return opens({"fetch", "move", "savepoint", "release", "notify", "lock"});
    }
    return true;
  }

  Body other_command() {
    if (token_.is("prepare")) {
      if (next_.is("transaction") && is_string(SqlLexer(rest_).next())) {
        flag(kEnds);
        return Body::Inert;
      }
      name_statement(next_);
    } else if (token_.is("copy") && !next_.is('(')) {
      const bool reads_in = statement_has("from");
      advance();
      if (token_.is("binary")) advance();
      finder_.expect(reads_in ? Mentions::Use::Insert : Mentions::Use::Read);
    } else if (token_.is("refresh") || (token_.is("truncate") && statement_has("cascade"))) {
      flag(kOpaque);
    } else if (token_.is("import") && next_.is("foreign")) {
      flag(kChangesCatalog);
      fire_event_triggers();
      return Body::Inert;
    } else if (opens({"vacuum", "analyze", "analyse", "reindex", "cluster"})) {
      token_.is("reindex") ? fire_event_triggers() : flag(kRunsCode | kAnnotates);
      return Body::Inert;
    }
    return Body::Query;
  }

  bool statement_has(std::string_view word) const {
    SqlLexer ahead = after_token_;
    Token token = ahead.next();
    while (token && !token.is(';') && !token.is(word)) token = ahead.next();
    return token.is(word);
  }

  Body ddl() {
    const DdlCommand command = read_ddl(token_, after_token_);
    shaped_temp_ = effects_.has(kShapesTemp);
    flag(command.flags | (opens({"grant", "revoke"}) ? kAnnotates : 0));
    fire_event_triggers();
    return command.runs_code ? Body::Query : Body::Inert;
  }

  void fire_event_triggers() {
    flag(kRunsCode);
    effects_.mentions.add(Mentions::Use::Call, kEventTriggers);
  }

  void create(std::string_view statement) {
    // So that the first insert is ready for it, before the catalog has been read again.
    for (const std::string_view name : {"lastval", "currval", "LASTVAL", "CURRVAL"}) {
      if (statement.contains(name)) flag(kReadsOldSequence);
    }
    if (is_temp_table_with_sequence(statement)) flag(kAnySequence);
    if (!emptied_temp_table(statement)) return;
    if (!shaped_temp_) effects_.flags &= ~kShapesTemp;
    effects_.add({Kind::TempTable, false, std::string(statement)});
  }

  void word(const Token& first) {
    const Token name = without_quotes(token_);
    if (name.kind != token_.kind && !is_spelt_plainly(token_))
      flag(kOpaque | (next_.is('(') ? kUntraceable : 0));
    if (previous_.is("execute") && (depth_ != 1 || first.is("create"))) {
      effects_.statements.push_back({identifier(token_), true});
    }
    // `x.f` may mean f(x), but lastval takes no argument.
    if (next_.is('(') || (previous_.is('.') && !name.is("lastval"))) call(name, first);
    // A variable's type, which may be a domain.
    if (declaring_ && is_name(previous_) && !previous_.is("declare") && !next_.is('%')) {
      effects_.mentions.add(Mentions::Use::Maybe, token_);
    }
    const auto is_keyword = [this](std::string_view keyword) {
      return token_.is(keyword) && !previous_.is('.');
    };
    switch (name.text.size()) {
      case 3:
        if (is_keyword("end") && cases_ > 0) --cases_;
        break;
      case 4:
        if (is_keyword("case") && token_.text.begin() != first.text.begin()) ++cases_;
        if (name.is("hold") && previous_.is("with")) flag(kHeldCursors);
        if (name.is("user")) flag(kReadsSession);
        if (name.is("into")) into();
        break;
      case 7:
        if (name.is("execute") && nested()) flag(kOpaque);
        if (is_keyword("declare") && depth_ == 1) declaring_ = true;  // after a label, say
        break;
      case 11:
        if (name.is("pg_settings") && statement_has("set")) flag(kAnySetting);
        break;
      case 12:
        if (name.is("current_user") || name.is("session_user") || name.is("current_role")) {
          flag(kReadsSession);
        }
        break;
      case 22:
        if (name.is("pg_prepared_statements")) flag(kListsStatements);
        break;
      default: break;
    }
  }

  // SELECT INTO makes a table, but in PL/pgSQL's own statements it fills a variable.
  void into() {
    if (previous_.is("insert") || previous_.is("merge")) {
      inserts_ = true;
      return;
    }
    const Token after = SqlLexer(rest_).next();
    const bool temporary =
        next_.is("pg_temp") || ((next_.is("temp") || next_.is("temporary")) && is_name(after) &&
                                !after.is("from") && !after.is("using"));
    if (depth_ == 1 && !temporary) return;
    flag(kTempObjects | kShapesTemp | (temporary ? 0 : kChangesCatalog));
    fire_event_triggers();
  }

  void call(const Token& name, const Token& first) {
    if (name.is("nullif") || name.is("coalesce")) lenient_at_ = first_name(rest_).text.begin();
    if (token_.text.begin() == lenient_at_ && name.is("current_setting") &&
        takes_empty_as_unset(rest_)) {
      return flag(kReadsSession);
    }
    if (name.is("set_config") && next_.is('('))
      return open_calls_.push_back({name, rest_, depth_of_calls_});
    const bool read_before = effects_.has(kCodeReadsSequence);
    scan_built_in(name, next_, rest_, nested(), effects_);
    if (name.is("lastval") || name.is("currval")) {
      // A later transaction may execute it, where its text cannot be changed.
      if (first.is("prepare")) flag(kReadsOldSequence);
      if (nested() && !read_before && !has_drawn()) flag(kReadsOldSequence);
    }
  }

  // The arguments of set_config run before it does.
  void follow_calls() {
    depth_of_calls_ += static_cast<int>(token_.is('(')) - static_cast<int>(token_.is(')'));
    if (token_.is(')') && depth_of_calls_ == open_calls_.back().depth) close_call();
  }
  void close_call() {
    const OpenCall& open = open_calls_.back();
    scan_built_in(open.name, {TokenKind::Symbol, "("}, open.arguments, nested(), effects_);
    open_calls_.pop_back();
  }

  // Whether the code so far draws the number that the call at hand asks for. A table's own sequence
  // is named after it.
  bool has_drawn() const {
    if (effects_.has(kAdvancesSequence)) return true;
    const Token sequence = SqlLexer(rest_).next();
    if (!is_string(sequence)) return inserted_;
    const std::string name = text::to_lower(unquote(sequence));
    bool drawn = false;
    effects_.mentions.for_each([&](Mentions::Use use, std::string_view table) {
      drawn |= use == Mentions::Use::Insert && name.contains(text::to_lower(table) + '_');
    });
    return drawn;
  }

  void string(const Token& first, Body body) {
    if (first.is("do") && previous_.is("language")) return;
    if (body == Body::Block) return scan_code(unquote(token_));
    if (body == Body::ForeignBlock) {
      if (keeps_variables(language_, unquote(token_))) flag(kPrivateState);
      return nested() ? flag(kOpaque) : scan_foreign_body(unquote(token_), effects_);
    }
    // An argument of EXECUTE may be on its way to set_config.
    if (first.is("execute") || first.is("explain")) scan_argument(unquote(token_), effects_);
  }

  // Reads the text that begins to be put together at the present token.
  void built_sql(const Token& first) {
    if (expressions_.has_read(token_) || !uses_.may_build_sql(first)) return;
    const bool continues = is_string(token_) && previous_.is('|');
    const std::string code = (continues ? "%" : "") + expressions_.read(token_, after_token_);
    flag(computed_names(code));
    const auto handed = uses_.only_resembles_command(code, first, previous_.is("execute"));
    flag(handed.value_or(0));
    scan_code(handed ? "% " + code : code);
  }

  void setting(SettingCommand command) {
    if (!nested() && !next_.is("constraints")) ++effects_.set_commands;
    if (!nested() && command.of_transaction) flag(kPrecedesSnapshot);
    if (command.drops_role()) flag(kDropsRole);
    if (command.target == Target::None) return;
    if (command.target == Target::Computed) {
      return flag(kAffectsPlans | (command.local        ? 0
                                   : command.to_default ? kAnySetting
                                                        : kUntraceable));
    }
    const bool sure = !nested() && !command.to_default && command.name != "session_authorization";
    if (command.target == Target::Several) {
      flag(kAnySetting | (command.to_default ? kAffectsParsing | kAffectsLexing : 0));
    } else if (!command.local && !sure &&
               (command.to_default || !is_custom_setting(command.name))) {
      flag(kAnySetting);
    }
    if (command.to_default) reset_ = {command.name, command.local, 0, effects_.set_commands};
    if (command.target == Target::Several) return;
    effects_.add_choice(command.name, nested() || command.to_default ? "" : '=' + command.value);
    if (command.to_default && !is_custom_setting(command.name)) {
      return flag(effect_of_setting(command.name) & ~(kUntraceable | kNeedsFreshTemp));
    }
    effects_.add_setting(std::move(command.name), command.local, nested());
  }

  void show() {
    flag(kReadsSession);
    const std::string name = read_reset(after_token_).name;
    const bool is_set = effects_.has(Kind::Sets, name) || effects_.has(Kind::Defines, name);
    if (is_custom_setting(name) && !is_set) effects_.add({Kind::Reads, nested(), name});
  }

  void load() {
    if (!nested() && is_string(next_) && is_spelt_plainly(next_)) {
      effects_.add({Kind::Library, false, unquote(next_)});
    } else if (is_string(next_) || next_.is('%')) {
      // A message may begin with the word too, but has more words after the placeholder.
      SqlLexer ahead = rest_;
      Token last = next_;
      Token after = ahead.next();
      while (after && !after.is(';') && after.text.begin() == last.text.end())
        last = std::exchange(after, ahead.next());
      while (after && !after.is(';') && !is_name(after)) after = ahead.next();
      flag(next_.is('%') && is_name(after) ? 0 : kHiddenLoad);
    }
  }

  void name_statement(const Token& name) {
    flag(kStatements);
    if (is_name(name)) effects_.statements.push_back({identifier(name), false, !nested()});
    if (depth_ > 1) flag(kAnyStatement);  // dynamic SQL may go on to complete the name
  }

  void deallocate() {
    const Token after = SqlLexer(rest_).next();
    const Token name = next_.is("prepare") && is_name(after) ? after : next_;
    if (!name.is("all")) return name_statement(name);
    flag(nested() ? kStatements | kAnyStatement : kResetsSession);
  }

  void discard() {
    flag(kMayUnpin | (next_.is("all") ? kResetsSession : 0));
    if (next_.is("sequences")) flag(kAnySequence);
  }

  std::string_view sql_;
  SqlLexer rest_;  // reads on from after `next_`
  SqlLexer after_token_{rest_};
  bool standard_strings_;
  SqlEffects& effects_;
  MentionFinder finder_;
  std::size_t& budget_;  // see StringExpressions
  StringExpressions expressions_;
  StringUses uses_;
  int depth_;
  Token previous_;
  Token token_;
  Token next_;
  std::optional<SqlEffects::Reset> reset_;
  std::string language_;  // of the present DO
  absl::InlinedVector<OpenCall, 1> open_calls_;
  int depth_of_calls_ = 0;
  const char* lenient_at_ = nullptr;  // the first argument of the last nullif or coalesce
  int cases_ = 0;                     // open CASE expressions, whose THEN begins no statement
  bool declaring_ = false;            // between PL/pgSQL's DECLARE and BEGIN
  bool inserts_ = false;              // the present statement
  bool inserted_ = false;             // an earlier one
  bool shaped_temp_ = false;          // before the present statement
};

void scan_at(int depth, std::string_view sql, bool standard_strings, SqlEffects& effects) {
  std::size_t budget = StringExpressions::budget_for(sql);
  Scanner(sql, standard_strings, effects, depth, budget).scan();
}

}  // namespace

void scan_sql(std::string_view sql, const Dialect& dialect, SqlEffects& effects) {
  std::string storage;
  scan_at(0, dialect.mask(sql, storage), dialect.standard_strings, effects);
  if (!dialect.converted) return;
  // The catalog and the probes know names by the server's bytes.
  effects.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    if (use != Mentions::Use::Maybe && !is_ascii(name)) effects.flags |= kOpaque;
  });
  std::erase_if(effects.facts, [&](const Fact& fact) {
    if (is_ascii(fact.text)) return false;
    effects.flags |= fact.kind == Kind::Sets ? kUntraceable : kOpaque;
    return true;
  });
}

void scan_body(std::string_view body, SqlEffects& effects) { scan_at(1, body, true, effects); }

void scan_dynamic_sql(std::string_view sql, SqlEffects& effects) { scan_at(2, sql, true, effects); }

}  // namespace cistern
