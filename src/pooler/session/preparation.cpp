#include "pooler/session/preparation.h"

#include "pooler/session/server_version.h"

namespace cistern {

using namespace effect;

bool Preparation::must_drain(const SqlEffects& request, bool simple) const {
  // What the earlier batches notify must reach the client before DISCARD ALL ends its listening.
  if (request.has(kResetsSession) && changes_.involves_channels()) return true;
  // An error may yet skip our DISCARD SEQUENCES, and leave another client's values in place.
  if (changes_.sequences.preparation_in_doubt()) return true;
  if (changes_.leftovers.must_sweep_statements(request)) return true;
  return changes_.has(kChannels | kResetsSession) ||
         (changes_.has(kHiddenReset) && !changes_.settings.lost_startup_values().empty()) ||
         changes_.channels.needs_restoring(request, simple) ||
         (changes_.leftovers.would_meet_others_reads(request) && !is_held()) ||
         changes_.hidden_tables.must_replan_for(request) ||
         (!changes_.in_block() && unmet_needs(*talk_.client, talk_.server, request));
}

bool Preparation::turns_down(const SqlEffects& request) {
  if (!talk_.tracks || talk_.mode == PoolMode::Session) return false;
  if (!can_move()) return false;
  if (!changes_.pins().any()) return changes_.placement.turns_down(request);
  if (!changes_.pins().has_only(Pin::Sequence) || request.has(kCodeReadsSequence)) return false;
  const bool leaves = (request.has(kAdvancesSequence) && changes_.keeper.has_had_turn()) ||
                      changes_.placement.turns_down(request);
  if (leaves) changes_.keeper.set(Pin::Sequence, false);
  return leaves;
}

// An opening has no LISTEN, so any channels here are those of the prelude.
bool Preparation::await_leaving(const SqlEffects& request) {
  if (!changes_.placement.may_leave() || !changes_.has(kBegins) ||
      talk_.mode == PoolMode::Session || changes_.pins().any() ||
      changes_.has(kProbed & ~kSettings & ~kChannels) ||
      !changes_.placement.await_leaving(request)) {
    return false;
  }
  if (changes_.placement.is_moving()) {
    // The rollback undoes its SET commands, which are noted again on the next server.
    changes_.flags &= ~kSettings;
    changes_.settings.begin_link();
  }
  return true;
}

bool Preparation::await_reopening() {
  if (!changes_.placement.is_moving()) return false;
  const auto effects = changes_.placement.reopen();
  if (effects) changes_.note(*effects, {});
  return !effects;
}

bool Preparation::needs_prelude(const SqlEffects& request, bool simple) {
  return talk_.client->id != ClientSession::kBystander &&
         (changes_.leftovers.need_scrub(request, is_held()) || prelude_.differs() ||
          changes_.channels.needs_restoring(request, simple) ||
          changes_.sequences.needs_preparing(request) ||
          changes_.leftovers.must_sweep_statements(request) ||
          changes_.hidden_tables.must_replan_for(request)) &&
         !is_console_version(talk_.server.reported.find("server_version").value_or(""));
}

bool Preparation::is_ready_for(const SqlEffects& request) {
  const ServerStatements& statements = talk_.server.statements;
  return statements.literals.empty() && statements.unused_names.empty() &&
         !changes_.placement.is_moving() && !needs_prelude(request, true);
}

void Preparation::prepare_server(const SqlEffects& request, bool simple, std::string_view query) {
  ServerSession& server = talk_.server;
  movable_ = can_move();
  if (talk_.translates || talk_.client->id < ClientSession::kBystander) {
    named_.close_foreign_literals();
  }
  if (server.last_client == 0) server.catalog_epoch = changes_.leftovers.epoch();
  if (needs_prelude(request, simple)) {
    const bool replans = changes_.hidden_tables.must_replan_for(request);
    if (replans) changes_.hidden_tables.note_replanned();
    prelude_.begin({.scrubs = changes_.leftovers.need_scrub(request, is_held()),
                    .resets = changes_.leftovers.has_others_reads() && !is_held(),
                    .replans = replans,
                    .writes = changes_.sequences.restores_last(request),
                    .in_place = changes_.leaves_state(),
                    .closes_links = changes_.leftovers.may_have_links(),
                    .query = query},
                   changes_.leftovers.epoch());
    if (talk_.broken()) return;
    if (changes_.sequences.needs_preparing(request)) {
      prelude_.run(changes_.sequences.prepare(request, code_may_read_sequences()));
      changes_.sequences.note_prepared(talk_.queue.sent() - 1);
    }
    if (changes_.leftovers.must_sweep_statements(request)) prelude_.run(sweep_statements());
    if (changes_.channels.needs_restoring(request, simple)) {
      changes_.channels.restore(prelude_);
      changes_.flags |= kChannels;
    }
    prelude_.end();
  }
}

std::string Preparation::sweep_statements() {
  talk_.server.swept_for = talk_.client->id;
  named_.set_missed_sweep(false);
  return named_.sweep_sql();
}

void Preparation::on_error() {
  if (swept_by_ == 0 || !talk_.queue.error_reaches(swept_by_)) return;
  talk_.server.swept_for = 0;
  named_.set_missed_sweep(true);
}

bool Preparation::code_may_read_sequences() {
  const Knowledge& known = resolver_.knowledge();
  return known.reads_old_sequences() || (changes_.in_block() && known.has_dynamic_triggers()) ||
         talk_.server.pool->knowledge.should_hold_sequences(known);
}

// For a request that came too late for the prelude. Returns the number of the statement's last
// message.
std::uint64_t Preparation::run_before(const SqlEffects& request, std::string_view sql,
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
                     !changes_.has(kBegins | kUntraceable);
  if (first && request.has(kUtility) && talk_.batches_are_blocks()) {
    queue.run_aside(Role::Support, "COMMIT");
  }
  return number;
}

// A statement of ours takes a snapshot, and fails in a failed transaction. So it may have to be
// left for the next request.
bool Preparation::can_precede(const SqlEffects& request) const {
  const bool has_failed = talk_.queue.drained() && talk_.queue.status() == 'E';
  return !has_failed && !request.has(kPrecedesSnapshot | kBegins);
}

void Preparation::replan_before(const SqlEffects& request, bool simple) {
  changes_.hidden_tables.note_need();
  if (talk_.queue.status() == 'E' || !can_precede(request)) return;
  run_before(request, "DISCARD PLANS", simple);
  changes_.hidden_tables.note_replanned();
}

// A cursor or a deferred trigger may do the reset later, so this follows every request. A command
// such as ROLLBACK or SET does without, as ours could fail it or come too early for it.
void Preparation::restore_startup_values(const SqlEffects& request, bool simple) {
  if (!changes_.has(kHiddenReset) || !talk_.server.has_plpgsql || !can_precede(request)) return;
  if (request.has(kUtility) && !request.has(kReadsSession | kRunsCode | kChangesCatalog) &&
      request.mentions.empty()) {
    return;
  }
  const auto lost = changes_.settings.lost_startup_values();
  if (!lost.empty() && std::exchange(restored_after_, last_run_) != last_run_)
    run_before(request, restore_if_reset_sql(lost), simple);
}

void Preparation::before(const SqlEffects& request, bool simple) {
  const bool doomed = talk_.queue.drained() && talk_.queue.status() == 'E' && !request.has(kEnds);
  if (request.flags != 0 && !doomed) {
    if (request.has(kCodeReadsSequence) && !talk_.client->rare().sequences.empty()) {
      KnowledgeStore& catalog = talk_.server.pool->knowledge;
      const bool may_read_own = request.has(kSequences) || changes_.sequences.advanced();
      may_read_own ? catalog.renew_missed_sequence() : catalog.note_sequence_read();
    }
    if (changes_.sequences.needs_preparing(request)) {
      const std::string own = changes_.sequences.prepare(request, code_may_read_sequences());
      changes_.sequences.note_prepared(run_before(request, own, simple));
    }
    if (request.has(kRunsCode) && changes_.hidden_tables.must_replan_for(request))
      replan_before(request, simple);
    if (changes_.leftovers.must_sweep_statements(request) && can_precede(request))
      swept_by_ = run_before(request, sweep_statements(), simple);
    changes_.sequences.before(request);
  }
  last_run_ = talk_.queue.sent() + 1;
}

}  // namespace cistern
