#include "pooler/session/state_tracker.h"

#include <fmt/core.h>

#include "pooler/session/server_version.h"

namespace cistern {
namespace {

using namespace effect;

// Code may end what pins a client unseen, so a pinned client's transactions are probed this often.
constexpr auto kPinRecheck = std::chrono::seconds(1);

// Connections of dblink that no probe can find.
SqlEffects hidden_links() {
  return {.flags = kPrivateState, .culprits = {{kPrivateState, "dblink_connect"}}};
}

bool is_query_tag(std::string_view tag) {
  for (const std::string_view verb : {"SELECT", "UPDATE", "INSERT", "DELETE", "MERGE"}) {
    if (tag.starts_with(verb)) return true;
  }
  return false;
}

// What a command is known to have done by its tag alone.
Flags effect_of_tag(std::string_view tag) {
  if (tag.ends_with("LISTEN")) return kChannels;
  if (tag == "PREPARE" || tag == "DEALLOCATE") return kStatements;
  const bool of_access = tag.ends_with(" ROLE") || tag.ends_with(" DATABASE");
  return of_access || tag == "GRANT" || tag == "REVOKE" ? kChangesAccess : 0;
}

bool is_lone_deallocate(const SqlEffects& request, std::string_view sql) {
  return request.flags == (kStatements | kUtility) && request.statements.size() == 1 &&
         SqlLexer(sql).next().is("deallocate");
}

}  // namespace

void StateTracker::begin_link() {
  verified_ = false;
  flags_ = last_end_ = 0;
  committed_ = false;
  deallocating_.clear();
  discarded_ = probe_failed_ = has_new_values_ = false;
  talk_.parse_epoch = 0;
  placement_.end_transaction();
  keeper_.begin_link();
  hidden_tables_.begin_link();
  settings_.begin_link();
  sequences_.begin_link();
  temp_tables_.begin_link();
  channels_.begin_link();
  libraries_.begin_link();
}

// Requests

bool StateTracker::has_unsettled_state() const {
  // What these mean for later is in ServerSession::ran.
  constexpr Flags kSettled = kOrdinary | kReachesForeign;
  return (flags_ & ~kSettled) != 0 || probe_failed_ || wants_probe() || sequences_.advanced() ||
         has_new_values_ || libraries_.pending() || talk_.parse_epoch != 0 ||
         settings_.has_unexplained_report() || pins().has(Pin::LongStatement) ||
         placement_.is_moving();
}

void StateTracker::resume(const Pins& pins) {
  keeper_.resume(pins);
  placement_.stay();
  settings_.begin_transaction();
  if (talk_.queue.status() != 'I') flags_ = kBegins | kUtility;
  if (pins.has(Pin::TempObject)) resolver_.assume_hidden_sequence();
}

bool StateTracker::must_drain(const SqlEffects& request, bool simple) const {
  // What the earlier batches notify must reach the client before DISCARD ALL ends its listening.
  if (request.has(kResetsSession) && involves_channels()) return true;
  // An error may yet skip our DISCARD SEQUENCES, and leave another client's values in place.
  if (sequences_.preparation_in_doubt()) return true;
  return (flags_ & (kChannels | kResetsSession)) != 0 ||
         channels_.needs_restoring(request, simple) ||
         (leftovers_.would_meet_others_reads(request) && !is_held()) ||
         hidden_tables_.must_replan_for(request) ||
         (!in_block() && unmet_needs(*talk_.client, talk_.server, request));
}

bool StateTracker::turns_down(const SqlEffects& request) {
  if (!talk_.tracks || talk_.mode == PoolMode::Session) return false;
  if (leaves_state() || talk_.query_sent > 0) return false;
  if (!pins().any()) return placement_.turns_down(request);
  if (!pins().has_only(Pin::Sequence) || request.has(kCodeReadsSequence)) return false;
  const bool leaves =
      (request.has(kAdvancesSequence) && keeper_.has_had_turn()) || placement_.turns_down(request);
  if (leaves) keeper_.set(Pin::Sequence, false);
  return leaves;
}

bool StateTracker::await_leaving(const SqlEffects& request) {
  if (!placement_.may_leave() || (flags_ & kBegins) == 0 || talk_.mode == PoolMode::Session ||
      pins().any() || (flags_ & kProbed & ~kSettings) != 0 || !placement_.await_leaving(request)) {
    return false;
  }
  if (placement_.is_moving()) {
    // The rollback undoes its SET commands, which are noted again on the next server.
    flags_ &= ~kSettings;
    settings_.begin_link();
  }
  return true;
}

bool StateTracker::await_reopening() {
  if (!placement_.is_moving()) return false;
  const auto effects = placement_.reopen();
  if (effects) note(*effects, {});
  return !effects;
}

bool StateTracker::needs_prelude(const SqlEffects& request, bool simple) {
  return talk_.client->id != ClientSession::kBystander &&
         (leftovers_.need_scrub(request, is_held()) || prelude_.differs() ||
          channels_.needs_restoring(request, simple) || sequences_.needs_preparing(request) ||
          hidden_tables_.must_replan_for(request)) &&
         !is_console_version(talk_.server.reported.find("server_version").value_or(""));
}

bool StateTracker::is_ready_for(const SqlEffects& request) {
  const ServerStatements& statements = talk_.server.statements;
  return statements.literals.empty() && statements.unused_names.empty() &&
         !placement_.is_moving() && !needs_prelude(request, true);
}

bool StateTracker::can_be_scrubbed() {
  return talk_.mode == PoolMode::Transaction && !has_unsettled_state() && !pins().any() &&
         !involves_channels() && !leftovers_.catalog_changed() && !leftovers_.may_have_links();
}

void StateTracker::prepare_server(const SqlEffects& request, bool simple, std::string_view query) {
  ServerSession& server = talk_.server;
  movable_ = !leaves_state() && talk_.query_sent == 0;
  if (talk_.translates || talk_.client->id < ClientSession::kBystander) {
    named_.close_foreign_literals();
  }
  if (server.last_client == 0) server.catalog_epoch = leftovers_.epoch();
  if (needs_prelude(request, simple)) {
    const bool replans = hidden_tables_.must_replan_for(request);
    if (replans) hidden_tables_.note_replanned();
    prelude_.begin({.scrubs = leftovers_.need_scrub(request, is_held()),
                    .resets = leftovers_.has_others_reads() && !is_held(),
                    .replans = replans,
                    .writes = sequences_.restores_last(request),
                    .in_place = leaves_state(),
                    .closes_links = leftovers_.may_have_links(),
                    .query = query},
                   leftovers_.epoch());
    if (talk_.broken()) return;
    if (sequences_.needs_preparing(request)) {
      prelude_.run(sequences_.prepare(request, code_may_read_sequences()));
      sequences_.note_prepared(talk_.queue.sent() - 1);
    }
    if (channels_.needs_restoring(request, simple)) {
      channels_.restore(prelude_);
      flags_ |= kChannels;
    }
    prelude_.end();
  }
}

void StateTracker::begin_transaction() {
  ServerSession& server = talk_.server;
  settings_.begin_transaction();
  // No rollback would undo what an earlier one has left.
  leaves_state() ? placement_.stay() : placement_.begin_transaction();
  discarded_ = false;
  if (talk_.client->id != ClientSession::kBystander &&
      std::exchange(server.last_client, talk_.client->id) != talk_.client->id) {
    server.inherits_plans = server.has_plans || !server.statements.copies.empty();
  }
  if (talk_.shared != nullptr) leftovers_.note_shared_reads();
}

bool StateTracker::should_hold_sequences() {
  return talk_.server.pool->knowledge.should_hold_sequences(resolver_.knowledge());
}

bool StateTracker::code_may_read_sequences() {
  const Knowledge& known = resolver_.knowledge();
  return known.reads_old_sequences() || (in_block() && known.has_dynamic_triggers()) ||
         should_hold_sequences();
}

// For a request that came too late for the prelude. Returns the number of the statement's last
// message.
std::uint64_t StateTracker::run_before(const SqlEffects& request, std::string_view sql,
                                       bool simple) {
  ReplyQueue& queue = talk_.queue;
  if (simple && !queue.batch_open()) {
    queue.query(Role::Literal, sql);
    return queue.sent() - 1;
  }
  queue.run_aside(Role::Support, sql);
  const std::uint64_t number = queue.sent() - 1;
  // A DO or CALL that is the first to run in its transaction may commit, so it must stay the first.
  const bool first = last_run_ <= queue.batch_start() && queue.status() == 'I' &&
                     (flags_ & (kBegins | kUntraceable)) == 0;
  if (first && request.has(kUtility) && talk_.batches_are_blocks()) {
    queue.run_aside(Role::Support, "COMMIT");
  }
  return number;
}

// DISCARD PLANS takes a snapshot, and fails in a failed transaction. So it may have to be left for
// the next request.
void StateTracker::replan_before(const SqlEffects& request, std::string_view sql, bool simple) {
  hidden_tables_.note_need();
  const Token verb = SqlLexer(sql).next();
  if (talk_.queue.status() == 'E' || verb.is("set") || verb.is("lock")) return;
  run_before(request, "DISCARD PLANS", simple);
  hidden_tables_.note_replanned();
}

void StateTracker::before(const SqlEffects& request, std::string_view sql, bool simple) {
  const bool doomed = talk_.queue.drained() && talk_.queue.status() == 'E' && !request.has(kEnds);
  if (request.flags != 0 && !doomed) {
    if (request.has(kCodeReadsSequence) && !talk_.client->rare().sequences.empty()) {
      KnowledgeStore& catalog = talk_.server.pool->knowledge;
      const bool may_read_own = request.has(kSequences) || sequences_.advanced();
      may_read_own ? catalog.renew_missed_sequence() : catalog.note_sequence_read();
    }
    if (sequences_.needs_preparing(request)) {
      const std::string own = sequences_.prepare(request, code_may_read_sequences());
      sequences_.note_prepared(run_before(request, own, simple));
    }
    if (request.has(kRunsCode) && hidden_tables_.must_replan_for(request))
      replan_before(request, sql, simple);
    sequences_.before(request);
  }
  last_run_ = talk_.queue.sent() + 1;
  probe_failed_ = false;
  hidden_tables_.note_running();
  placement_.before(request, sql);
  if (!request.mentions.empty()) leftovers_.note_reader();
  if (request.flags == 0 && request.facts.empty()) return;
  // Its tag tells all that it has done, so its client can do without the server afterwards.
  if (simple && deallocating_.empty() && is_lone_deallocate(request, sql)) {
    deallocating_ = request.statements.front().name;
    deallocating_at_ = talk_.queue.sent();
  } else {
    resolver_.note_running(request, sql);
  }
  note(request, sql);
}

void StateTracker::note(const SqlEffects& request, std::string_view sql) {
  ServerSession& server = talk_.server;
  flags_ |= request.flags;
  server.ran |= request.flags & ~kReachesForeign;
  if (request.has(kReachesForeign | kDynamicSql)) leftovers_.note_foreign_sessions(request);
  if (request.has(kEnds)) {
    last_end_ = talk_.queue.sent() + 1;
    end_seen_ = false;
  }
  server.has_plans |= request.has(kRunsFunction);
  placement_.note(request);
  if (request.has(kMovesNames)) sequences_.note_moved_names();
  keeper_.note(request, sql);
  talk_.dialect_in_doubt |= request.has(kAffectsLexing);
  if (request.has(kAffectsParsing)) talk_.parse_epoch = ++server.statements.clock;
  if (request.has(kAffectsPlans) && talk_.parse_epoch == 0) {
    talk_.parse_epoch = ~talk_.client->id;  // the same next time, so that its copies serve again
  }
  // DISCARD ALL does not remove a library, a seed, or an extension's own state.
  if (request.has(kLasting)) server.tainted = true;
  server.has_link |= request.has(kLinks);
  if (request.has(kLinks) && !leftovers_.can_find_links()) {
    flags_ &= ~kLinks;
    note(hidden_links(), sql);
  }
  for (const SqlEffects::Reset& reset : request.resets) {
    server.tainted |= reset.name.empty() && !server.baseline.resettable;
  }
  if (request.has(kMayUnpin)) flags_ |= keeper_.flags_to_recheck();
  if (request.has(kRunsCode) && server.baseline.has_empty_tables()) flags_ |= kTempObjects;
  if (request.has(kReadsOldSequence)) server.pool->knowledge.note_sequence_reader();
  libraries_.note(request);
  settings_.note(request);
  temp_tables_.note(request);
  note_definitions(request, *talk_.client, server);
}

// A constant's domain may be checked as the statement is parsed, though nothing is ever bound.
void StateTracker::note_parsing(const SqlEffects& request) {
  talk_.server.ran |= request.flags & kRunsCode;
}

bool StateTracker::keeps_state_on_server() const {
  if (pins().any() && !pins().has_only(Pin::Sequence)) return true;
  if (committed_ || (talk_.queue.status() == 'I' && leaves_state())) return true;
  return (resolver_.flags_of_transaction() & (kAdvisoryLocks | kStatements | kLinks | kLasting)) !=
         0;
}

// Replies

void StateTracker::on_error(std::string_view code) {
  resolver_.on_request_failed();
  libraries_.on_error();
  hidden_tables_.on_error();
  placement_.on_error();
  settings_.on_rollback();
  sequences_.on_error();
  if (code == sqlstate::kNotInPrerequisiteState && (flags_ & kCodeReadsSequence) != 0 &&
      !talk_.client->rare().sequences.empty()) {
    talk_.server.pool->knowledge.note_missed_sequence();
  }
}

// The tags also catch whatever the scanner has read otherwise than the server.
void StateTracker::on_command_tag(std::string_view tag) {
  placement_.on_command_complete();
  resolver_.on_command_tag(tag);
  if (is_query_tag(tag)) return;
  const bool commits = tag == "COMMIT" || tag == "PREPARE TRANSACTION";
  end_seen_ |= (commits || tag == "ROLLBACK") && talk_.queue.answered() + 1 >= last_end_;
  committed_ |= commits && has_state_to_find();
  if (commits || tag == "ROLLBACK") sequences_.on_transaction_end();
  if (tag.contains("PREPARE")) follow_two_phase(tag);
  if (tag == "ROLLBACK") {
    settings_.on_rollback();
  } else if (tag == "DEALLOCATE" && talk_.queue.answered() >= deallocating_at_) {
    named_.note_deallocated(deallocating_);
  } else if (tag == "DEALLOCATE ALL") {
    named_.forget_all();
    talk_.server.tainted |= !talk_.server.baseline.statements.empty();
  } else if (tag == "DISCARD ALL") {
    discard_all();
  } else if (tag == "DISCARD SEQUENCES") {
    sequences_.on_discarded();
  }
  if (!talk_.tracks) {
    const bool defines = tag.starts_with("CREATE") || tag.starts_with("ALTER");
    flags_ |= (effect_of_tag(tag) & kChangesAccess) | (defines ? kChangesCatalog : 0);
    return;
  }
  if (tag == "LOAD") libraries_.on_load();
  flags_ |= effect_of_tag(tag);
  if ((flags_ & kUtility) == 0) note({.flags = kOpaque}, {});
  if ((tag == "SET" || tag == "RESET") && !settings_.on_set_command()) {
    note({.flags = kAnySetting | kUntraceable}, {});
  }
}

void StateTracker::follow_two_phase(std::string_view tag) {
  constexpr Flags kChanges = kChangesCatalog | kChangesAccess;
  KnowledgeStore& catalog = talk_.server.pool->knowledge;
  if (tag == "PREPARE TRANSACTION" && (flags_ & kChanges) != 0)
    catalog.note_prepared_change(talk_.now);
  if (tag == "COMMIT PREPARED" && catalog.may_commit_change(talk_.now)) flags_ |= kChanges;
}

void StateTracker::discard_all() {
  named_.forget_all();
  sequences_.on_discarded();
  temp_tables_.forget();
  flags_ |= settings_.on_discard_all();
  if (involves_channels()) {
    channels_.on_discard_all();
    flags_ |= kChannels;
  }
  keeper_.on_discard_all();
  talk_.server.tainted |= !talk_.server.baseline.outlasts_discard();
  discarded_ = true;
}

bool StateTracker::should_forward(std::string_view notification) const {
  const bool may_listen =
      (flags_ & kChannels) != 0 || pins().has(Pin::Function) || pins().has(Pin::Other);
  return !talk_.tracks || (may_listen && !channels_.listener_has(notification));
}

void StateTracker::on_ready(char status, bool is_shown) {
  if (talk_.queue.answered() > deallocating_at_) deallocating_.clear();
  if ((status == 'I' || end_seen_) && talk_.queue.answered() >= last_end_) last_end_ = 0;
  committed_ |= status == 'I' && has_state_to_find();
  if (status == 'I') sequences_.on_transaction_end();
  if (talk_.client->rare_state) talk_.client->rare_state->rereads = false;
  // DISCARD ALL took the server to its own defaults; the next prelude brings back the client's.
  if (is_shown) settings_.report_parameters(std::exchange(discarded_, false));
  if (talk_.queue.empty()) talk_.dialect_in_doubt = false;
  if ((flags_ & kSetsSequence) != 0) talk_.server.pool->knowledge.note_setval();
  if (status == 'I' && (flags_ & kChangesCatalog) != 0) {
    talk_.server.pool->knowledge.outdate();
    talk_.events.emplace_back(event::CatalogChanged{});
  }
  if (status == 'I' && (flags_ & kChangesAccess) != 0)
    talk_.events.emplace_back(event::AccessChanged{});
  if (talk_.queue.idle()) end_transaction();
}

void StateTracker::end_transaction() {
  if (!talk_.tracks) {
    flags_ = 0;
    return;
  }
  if (!libraries_.end_transaction()) note({.flags = kHiddenLoad}, {});
  placement_.end_transaction();
  if (talk_.client->rare_state) talk_.client->rare_state->restore_failed = false;
  resolver_.end_transaction();
  flags_ |= settings_.end_transaction(flags_);
  // A table that travels must be the present role's.
  if ((flags_ & kSettings) != 0 && !talk_.server.temp_tables.empty()) flags_ |= kTempObjects;
  if (pins().need_cleaning() && talk_.now - last_probe_ >= kPinRecheck)
    flags_ |= keeper_.flags_to_recheck();
  if (pins().has(Pin::Sequence) && (flags_ & kCodeReadsSequence) != 0) keeper_.hold_sequences();
  if (sequences_.advanced() && !sequences_.wants_capture()) {
    if ((flags_ & kAdvancesSequence) != 0) keeper_.hold_sequences();
    sequences_.begin_link();
  }
  if (talk_.client->rare_state && !sequences_.owns_server())
    talk_.client->rare_state->wants_server = 0;
  flags_ &= (flags_ & kProbed) != 0 ? kProbed | kDynamicSql : 0;
  if ((flags_ & kSettings) == 0) talk_.parse_epoch = 0;
}

void StateTracker::end_sequence_pin() {
  keeper_.set(Pin::Sequence, false);
  talk_.server.pool->knowledge.note_unused_hold();
}

// Probes

void StateTracker::send_probe() {
  if (!talk_.queue.idle()) return probe_.send(flags_ & kStatements, {}, {});
  if (resolver_.in_doubt()) {
    const auto found = resolver_.resolve_doubts();
    if (!found) return;
    // The request was taken to do anything, so this adds only names, and reasons to pin.
    note(*found, {});
    sequences_.note_advances(*found);
    flags_ &= kProbed | kDynamicSql;
  }
  const Flags asked = flags_ & kProbed;
  AskedSettings settings;
  if ((flags_ & kDynamicSql) != 0) {
    const Knowledge& known = resolver_.knowledge();
    settings = {known.custom_settings(), known.read_settings()};
  }
  settings.names = settings_.names_to_ask(asked, settings.names);
  probe_.send(asked, std::move(settings),
              sequences_.wants_capture() ? sequences_.capture_sql() : "");
}

void StateTracker::send_capture(const SqlEffects& next) {
  probe_.send(0, {}, sequences_.capture_sql(next.has(kSequences)));
}

void StateTracker::on_probe_answered() {
  if (!probe_.on_answered()) return;
  probe_failed_ = probe_.failed();
  // The client's own statement_timeout, say. It keeps the server, and its next SQL asks again.
  keeper_.set(Pin::FailedProbe, probe_failed_);
  if (probe_failed_) return;
  last_probe_ = talk_.now;
  if (probe_.ran_more()) has_new_values_ |= sequences_.finish_capture();
  adopt(probe_.findings(), probe_.asked());
  // Inside a transaction, a portal that is already bound may have yet to run.
  if (!talk_.queue.idle()) return;
  flags_ = 0;
  committed_ = false;
  const bool met_lock = sequences_.take_met_lock();
  if (std::exchange(has_new_values_, false) && sequences_.owns_server()) {
    talk_.client->change_rare().wants_server = talk_.server.id;
    if (met_lock || should_hold_sequences()) keeper_.hold_sequences();
  }
  if (talk_.client->state_bytes() > talk_.rules->max_session_state) {
    talk_.refuse(sqlstate::kProgramLimitExceeded,
                 fmt::format("session state is larger than max_session_state ({} bytes)",
                             talk_.rules->max_session_state));
  }
}

void StateTracker::adopt(ProbeResult& found, Flags asked) {
  const Baseline& baseline = talk_.server.baseline;
  if ((asked & kSettings) != 0) {
    const bool travels = settings_.adopt(found, asked);
    if ((asked & kAnySetting) != 0) keeper_.set(Pin::PrivilegedSetting, !travels);
    talk_.parse_epoch = 0;
  }
  if ((asked & kStatements) != 0) named_.reconcile();
  if ((asked & kChannels) != 0) channels_.adopt(std::move(found.channels));
  if ((asked & kTempObjects) != 0) {
    keeper_.set(Pin::TempObject,
                !temp_tables_.settle(found.temp_objects, pins().has(Pin::TempObject)));
  }
  if ((asked & kAdvisoryLocks) != 0) {
    keeper_.set(Pin::AdvisoryLock, found.advisory_locks > baseline.advisory_locks);
  }
  if ((asked & kHeldCursors) != 0)
    keeper_.set(Pin::HeldCursor, found.held_cursors > baseline.held_cursors);
  if ((asked & kLinks) != 0) keeper_.set(Pin::Link, talk_.server.has_link = found.has_link);
  if (found.hides_links) note(hidden_links(), {});
}

}  // namespace cistern
