#include "pooler/session/effect_resolver.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/session/bound_constants.h"
#include "pooler/session/request_check.h"
#include "pooler/session/type_path.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/sql/variables.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::size_t kMostDoubtfulBytes = 16 << 10;

bool reads_bound_name(const SqlEffects& scanned) {
  return std::ranges::any_of(scanned.facts, [](const Fact& fact) {
    return fact.kind == Fact::Kind::Reads && fact.text.starts_with('$');
  });
}

bool needs_lastval(const SqlEffects& scanned, const Knowledge& known) {
  bool needs = false;
  scanned.mentions.for_each([&](Mentions::Use use, std::string_view name) {
    Mentions one;
    one.add(use, name);
    needs |= (known.flags_reached_by(one).value_or(0) &
              (kReadsOldSequence | kAdvancesSequence | kReadsCurrval)) == kReadsOldSequence;
  });
  return needs;
}

// Runs `add` with the request's own names set aside, since a helper that was traced there may be
// called otherwise by what is added. Returns whether that calls any function.
template <typename Add>
bool extend(SqlEffects& effects, Add add) {
  Mentions all = std::exchange(effects.mentions, {});
  add();
  bool calls = false;
  effects.mentions.for_each([&](Mentions::Use use, auto) { calls |= use == Mentions::Use::Call; });
  all.merge(effects.mentions);
  effects.mentions = std::move(all);
  return calls;
}

}  // namespace

void EffectResolver::begin_link() {
  doubtful_.clear();
  transient_code_.clear();
  ran_ = 0;
  changed_catalog_ = hides_sequence_ = looked_up_ = guessed_ = false;
}

const Knowledge& EffectResolver::knowledge() {
  talk_.server.pool->knowledge.refresh(knowledge_, talk_.now);
  return *knowledge_;
}

const SqlEffects* EffectResolver::resolve(const Request& request) {
  const SqlEffects& scanned = request.scanned;
  const Knowledge& known = knowledge();
  guessed_ = false;
  if (!reads_bound_name(scanned) &&
      !scanned.has(kDynamicSql | kChangesCatalog | kMovesNames | kUntraceable) &&
      scanned.statements.empty() && scanned.setting_arguments.empty() &&
      talk_.rules->state_functions.empty() && !changed_catalog_ && !hides_sequence_ &&
      known.is_plain(scanned.mentions)) {
    return &scanned;
  }
  resolved_ = scanned;
  unknown_.clear();
  add_executed();
  known.resolve(resolved_, &unknown_);
  if (resolved_.has(kUntraceable)) trace_settings(request);
  const bool arguments_call = extend(resolved_, [&] {
    add_arguments(request);
    if (resolved_.has(kTakesSetting)) add_passed_settings(request);
    if (request.bind && reads_bound_name(scanned)) add_bound_reads(request);
    if (resolved_.has(kDynamicSql) && resolved_.has(kComputesName)) add_calls_by_name(resolved_);
    // An argument is mostly mere data, whose words are not worth looking up.
    if (resolved_.has(kDynamicSql)) known.resolve(resolved_, known.current ? nullptr : &unknown_);
  });
  if (!unknown_.empty() && request.may_wait && talk_.queue.idle() && !looked_up_) {
    start_lookup();
    if (looking_up()) return nullptr;
  }
  // After a guess its lastval could not be answered, so it waits until it can be looked up.
  if (!unknown_.empty() && request.may_wait && !looked_up_ && scanned.has(kReadsSequence) &&
      !talk_.queue.empty() && !talk_.queue.batch_open()) {
    return nullptr;
  }
  add_listed_functions();
  if (resolved_.has(kReadsOldSequence) && needs_lastval(scanned, known))
    resolved_.flags |= kNeedsLastval;

  // The request may run code that it, or its transaction, has only just made.
  bool reaches_new_code = false;
  if (changed_catalog_ || scanned.has(kChangesCatalog)) {
    resolved_.mentions.for_each(
        [&](auto, auto name) { reaches_new_code |= name != kEventTriggers; });
  }
  guessed_ = !unknown_.empty() || reaches_new_code;
  const bool is_first = talk_.queue.idle() || talk_.queue.ends_in_prelude();
  if (resolved_.has(kRunsFunction)) add_statements_of_code(is_first && !request.bind);
  if (hides_sequence_ && resolved_.has(kRunsCode)) resolved_.flags |= kAnySequence;
  complete_type_path(resolved_, request.sql, request.bind, request.lacks_values);
  unguessed_ = resolved_.flags;
  if (guessed_) resolved_.flags |= kOpaque | kFoldsSession;
  if (guessed_) guessed_sql_ = arguments_call ? std::nullopt : sql_with_values(request);
  return &resolved_;
}

SqlEffects EffectResolver::effects_of(std::string_view sql) {
  SqlEffects effects;
  talk_.scan(sql, effects);
  for (const auto& use : std::vector(effects.statements)) {
    if (const Statement* executed = use.executes ? named_.find(use.name) : nullptr) {
      effects.merge(executed->effects);
    }
  }
  if (!knowledge_->resolve(effects) && guessed_) effects.flags |= kOpaque;
  if (hides_sequence_ && effects.has(kRunsCode)) effects.flags |= kAnySequence;
  return effects;
}

// Nothing if it may not be read as the server reads it.
std::optional<std::string> EffectResolver::sql_with_values(const Request& request) const {
  const Dialect dialect = talk_.dialect();
  if (request.sql.empty() || request.sql.size() > kMostDoubtfulBytes || !dialect.standard_strings ||
      !request.scanned.statements.empty() || (dialect.converted && !is_ascii(request.sql))) {
    return std::nullopt;
  }
  if (!request.bind) return std::string(request.sql);
  return with_constants(request.sql, bound_constants(request.sql, request.types, *request.bind));
}

void EffectResolver::trace_settings(const Request& request) {
  const auto sql = sql_with_values(request);
  auto traced = sql ? knowledge_->resolve_tracing(*sql, request.scanned) : std::nullopt;
  if (traced) resolved_ = std::move(*traced);
}

// EXECUTE has the effects of what it executes.
void EffectResolver::add_executed() {
  for (std::size_t i = 0, count = resolved_.statements.size(); i < count; ++i) {
    const auto& use = resolved_.statements[i];
    const Statement* executed = use.executes ? named_.find(use.name) : nullptr;
    if (executed == nullptr && use.executes && talk_.server.baseline.has_statement(use.name)) {
      resolved_.flags |= kOpaque;
    }
    if (executed == nullptr) continue;
    resolved_.merge(executed->effects);
    if (declares_users_type(*executed->definition)) resolved_.flags |= kRunsCode;
    if (executed->effects.has(kReadsSequence)) resolved_.flags |= kCodeReadsSequence;
    if (!executed->effects.setting_arguments.empty())
      resolved_.flags |= kAnySetting | kAffectsPlans;
  }
}

void EffectResolver::add_arguments(const Request& request) {
  const bool dynamic = resolved_.has(kDynamicSql);
  if (dynamic) scan_arguments(request.sql, talk_.dialect(), resolved_);
  for (const auto& use : request.scanned.statements) {
    const Statement* executed = dynamic && use.executes ? named_.find(use.name) : nullptr;
    if (executed != nullptr)
      scan_arguments(sql_of(*executed->definition), talk_.dialect(), resolved_);
  }
  const auto& names = request.scanned.setting_arguments;
  if (!request.bind) {
    // These are a PREPARE's, whose EXECUTE may follow in the same string.
    if (!names.empty() && request.scanned.has(kStatements)) resolved_.flags |= kAnySetting;
    if (!names.empty() && request.lacks_values) resolved_.add_choice("search_path", "");
    return;
  }
  if (!dynamic && names.empty()) return;
  for_each_text_parameter(*request.bind, [&](int number, std::string_view value) {
    if (dynamic) scan_argument(value, resolved_);
    for (const SqlEffects::SettingArgument& name : names) {
      if (name.number != number) continue;
      resolved_.add_set_config(value, name.local, false);
      resolved_.add_choice(text::to_lower(value), name.choice);
    }
  });
}

void EffectResolver::add_passed_settings(const Request& request) {
  std::vector<std::string_view> parameters;
  if (request.bind) {
    for_each_text_parameter(*request.bind, [&](int number, std::string_view value) {
      parameters.resize(number);
      parameters.back() = value;
    });
  }
  std::string storage;
  const Dialect dialect = talk_.dialect();
  const Knowledge known = knowledge_->as_last_known();
  for (const PassedSetting& passed :
       passed_settings(dialect.mask(request.sql, storage), dialect.standard_strings, parameters)) {
    Mentions call;
    call.add(Mentions::Use::Call, passed.function);
    add_passed_setting(passed.name, known.flags_reached_by(call).value_or(0), resolved_);
  }
  if (!resolved_.has(kComputesSetting)) return;
  if (const auto sql = sql_with_values(request)) known.add_named_settings(*sql, resolved_);
}

void EffectResolver::add_bound_reads(const Request& request) {
  for_each_text_parameter(request.bind.value_or(""), [&](int number, std::string_view value) {
    if (request.scanned.has(Fact::Kind::Reads, '$' + std::to_string(number)))
      resolved_.add({Fact::Kind::Reads, false, text::to_lower(value)});
  });
}

void EffectResolver::add_listed_functions() {
  resolved_.mentions.for_each([this](Mentions::Use use, std::string_view name) {
    const auto is_listed = [&](const std::string& listed) {
      return text::equal_ignoring_case(listed, name);
    };
    if (use != Mentions::Use::Call || std::ranges::none_of(talk_.rules->state_functions, is_listed))
      return;
    resolved_.flags |= kPrivateState;
    resolved_.culprits.push_back({kPrivateState, std::string(name)});
  });
}

// Code finds the client's statements under their own names. One that is no longer valid cannot be
// prepared, which would fail a transaction, so there only those that are named somewhere are.
void EffectResolver::add_statements_of_code(bool any) {
  for (std::size_t i = 0; i < resolved_.facts.size(); ++i) {
    const Fact& fact = resolved_.facts[i];
    const bool executes = fact.kind == Fact::Kind::Executes && named_.find(fact.text) != nullptr;
    if (executes || fact.kind == Fact::Kind::Prepares)
      resolved_.statements.push_back({fact.text, executes});
  }
  if (any && resolved_.has(kDynamicSql)) {
    for (const auto& [name, statement] : talk_.client->statements) {
      if (!statement->source.empty()) resolved_.statements.push_back({name, true});
    }
  }
  if (resolved_.statements.empty()) return;
  extend(resolved_, [this] {
    add_executed();
    knowledge_->resolve(resolved_);
  });
}

void EffectResolver::note_running(const SqlEffects& effects, std::string_view sql) {
  if (effects.has(kChangesCatalog | kTempObjects)) transient_code_.note(sql, talk_.dialect());
  changed_catalog_ |= effects.has(kChangesCatalog);
  hides_sequence_ |= effects.has(kShapesTemp) && effects.has(kAnySequence);
  if (guessed_ && doubtful_.bytes() < kMostDoubtfulBytes) {
    if (doubtful_.empty()) doubtful_sql_.emplace();
    doubtful_.merge(effects.mentions);
    if (doubtful_sql_ && guessed_sql_ && doubtful_sql_->size() < kMostDoubtfulBytes) {
      doubtful_sql_->append(*guessed_sql_).append("\n;");
    } else {
      doubtful_sql_.reset();
    }
  }
  ran_ |= guessed_ && doubtful_.bytes() < kMostDoubtfulBytes ? unguessed_ : effects.flags;
}

Flags EffectResolver::flags_of_transaction() const {
  if (doubtful_.empty()) return ran_;
  return ran_ | talk_.server.pool->knowledge.latest()
                    ->as_last_known()
                    .flags_reached_by(doubtful_)
                    .value_or(kOpaque);
}

bool EffectResolver::is_repeatable(const SqlEffects& scanned) {
  return cistern::is_repeatable(knowledge().flags_reached_by(scanned.mentions).value_or(kOpaque));
}

std::optional<SqlEffects> EffectResolver::resolve_doubts() {
  const Knowledge known = looked_up_ ? Knowledge{.looked_up = result_} : knowledge();
  SqlEffects all{.mentions = doubtful_};
  if (transient_code_.may_be_gone()) all.mentions.merge(transient_code_.mentions());
  if (!looked_up_ && !known.resolve(all)) {
    unknown_.clear();
    Knowledge{}.resolve(all, &unknown_);
    start_lookup();
    if (looking_up()) return std::nullopt;
  }
  SqlEffects effects{.mentions = doubtful_};
  known.resolve(effects);
  if (effects.has(kUntraceable) && doubtful_sql_)
    effects = known.resolve_tracing(*doubtful_sql_, {.mentions = doubtful_}).value_or(effects);
  if (transient_code_.may_be_gone()) {
    transient_code_.add_to(effects, known);
    talk_.server.tainted |= transient_code_.is_partial();
  }
  if (effects.has(kDynamicSql) && doubtful_sql_) {
    SqlEffects arguments;
    scan_arguments(*doubtful_sql_, talk_.dialect(), arguments);
    for (const Fact& fact : arguments.facts) {
      if (fact.kind == Fact::Kind::Sets || fact.kind == Fact::Kind::MaySet) effects.add(fact);
    }
  }
  doubtful_.clear();
  transient_code_.clear();
  looked_up_ = false;
  return effects;
}

void EffectResolver::on_command_tag(std::string_view tag) {
  transient_code_.on_command_tag(tag);
  // It may be one that has run, and was too new to be known.
  talk_.server.tainted |=
      in_doubt() && (tag == "DROP FUNCTION" || tag == "DROP PROCEDURE" || tag == "DROP ROUTINE");
}

void EffectResolver::start_lookup() {
  looked_up_ = true;
  result_ = nullptr;
  lookup_epoch_ = knowledge_->epoch;
  lookup_.emplace(unknown_, talk_.rules->state_functions, talk_.server.version,
                  talk_.server.pool->lacks_catalog);
  // Every restricted lookup is opaque, so there the first of several asks for all.
  if (!lookup_->restricted() || !knowledge_->looked_up) lookup_->want_all_settings();
  if (!send_lookup()) lookup_.reset();
}

bool EffectResolver::send_lookup() {
  const auto sql = lookup_->next_query();
  if (!sql) return false;
  error_.clear();
  unnamed_.displace();
  talk_.queue.query(Role::Lookup, *sql);
  return true;
}

void EffectResolver::on_answered() {
  SessionContext& pool = *talk_.server.pool;
  if (lookup_->may_fail() || (error_ == sqlstate::kLockNotAvailable && lookup_->avoid_locks()))
    error_.clear();
  if (error_ == sqlstate::kInsufficientPrivilege && !lookup_->restricted()) {
    pool.lacks_catalog = true;
    return start_lookup();
  }
  if (error_.empty() && send_lookup()) return;
  if (error_.empty()) {
    result_ = std::make_shared<const Catalog>(std::move(*lookup_).finish());
    // What a standby says may be older than what is known, and a lock may soon be gone.
    if (!talk_.server.on_standby && !lookup_->avoided_locks())
      pool.knowledge.add_looked_up(*result_, lookup_epoch_);
  }
  lookup_.reset();
}

}  // namespace cistern
