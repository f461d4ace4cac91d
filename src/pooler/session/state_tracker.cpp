#include "pooler/session/state_tracker.h"

namespace cistern {
namespace {

using namespace effect;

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
  last_end_ = 0;
  deallocating_.clear();
  discarded_ = false;
  talk_.parse_epoch = 0;
  changes_.begin_link();
  preparation_.begin_link();
  inquiry_.begin_link();
}

// Requests

bool StateTracker::has_unsettled_state() const {
  // What these mean for later is in ServerSession::ran.
  constexpr Flags kSettled = kOrdinary | kReachesForeign;
  return (changes_.flags & ~kSettled) != 0 || inquiry_.is_unsettled() ||
         changes_.sequences.advanced() || changes_.libraries.pending() || talk_.parse_epoch != 0 ||
         changes_.settings.has_unexplained_report() || pins().has(Pin::LongStatement) ||
         changes_.placement.is_moving();
}

void StateTracker::resume(const Pins& pins) {
  changes_.keeper.resume(pins);
  changes_.placement.stay();
  changes_.settings.begin_transaction();
  if (talk_.queue.status() != 'I') changes_.flags = kBegins | kUtility;
  if (pins.has(Pin::TempObject)) resolver_.assume_hidden_sequence();
}

bool StateTracker::can_be_scrubbed() {
  return talk_.mode == PoolMode::Transaction && !has_unsettled_state() && !pins().any() &&
         !involves_channels() && !changes_.leftovers.catalog_changed() &&
         !changes_.leftovers.may_have_links();
}

void StateTracker::begin_transaction() {
  ServerSession& server = talk_.server;
  changes_.settings.begin_transaction();
  // No rollback would undo what an earlier one has left.
  const bool stays = leaves_state() && !preparation_.movable();
  stays ? changes_.placement.stay() : changes_.placement.begin_transaction();
  discarded_ = false;
  if (talk_.client->id != ClientSession::kBystander &&
      std::exchange(server.last_client, talk_.client->id) != talk_.client->id) {
    if (server.swept_for != talk_.client->id) server.swept_for = 0;
    server.inherits_plans = server.has_plans || !server.statements.copies.empty();
  }
  if (talk_.shared != nullptr) changes_.leftovers.note_shared_reads();
}

void StateTracker::before(const SqlEffects& request, std::string_view sql, bool simple) {
  preparation_.before(request, simple);
  inquiry_.note_request();
  changes_.hidden_tables.note_running();
  changes_.placement.before(request, sql);
  if (!request.mentions.empty()) changes_.leftovers.note_reader();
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
  if (request.has(kEnds)) {
    last_end_ = talk_.queue.sent() + 1;
    end_seen_ = false;
  }
  changes_.note(request, sql);
}

// A constant's domain may be checked as the statement is parsed, though nothing is ever bound.
void StateTracker::note_parsing(const SqlEffects& request) {
  talk_.server.ran |= request.flags & kRunsCode;
}

bool StateTracker::keeps_state_on_server() const {
  if (pins().any() && !pins().has_only(Pin::Sequence)) return true;
  if (changes_.committed || (talk_.queue.status() == 'I' && leaves_state())) return true;
  return (resolver_.flags_of_transaction() & (kAdvisoryLocks | kStatements | kLinks | kLasting)) !=
         0;
}

// Replies

void StateTracker::on_error(std::string_view code) {
  resolver_.on_request_failed();
  preparation_.on_error();
  changes_.libraries.on_error();
  changes_.hidden_tables.on_error();
  changes_.placement.on_error();
  changes_.settings.on_rollback();
  changes_.sequences.on_error();
  if (code == sqlstate::kNotInPrerequisiteState && changes_.has(kCodeReadsSequence) &&
      !talk_.client->rare().sequences.empty()) {
    talk_.server.pool->knowledge.note_missed_sequence();
  }
}

// The tags also catch whatever the scanner has read otherwise than the server.
void StateTracker::on_command_tag(std::string_view tag) {
  changes_.placement.on_command_complete();
  resolver_.on_command_tag(tag);
  if (is_query_tag(tag)) return;
  const bool commits = tag == "COMMIT" || tag == "PREPARE TRANSACTION";
  end_seen_ |= (commits || tag == "ROLLBACK") && talk_.queue.answered() + 1 >= last_end_;
  changes_.committed |= commits && has_state_to_find();
  if (commits || tag == "ROLLBACK") changes_.sequences.on_transaction_end();
  if (tag.contains("PREPARE")) follow_two_phase(tag);
  if (tag == "ROLLBACK") {
    changes_.settings.on_rollback();
  } else if (tag == "DEALLOCATE" && talk_.queue.answered() >= deallocating_at_) {
    named_.note_deallocated(deallocating_);
  } else if (tag == "DEALLOCATE ALL") {
    named_.forget_all();
    talk_.server.tainted |= !talk_.server.baseline.statements.empty();
  } else if (tag == "DISCARD ALL") {
    discard_all();
  } else if (tag == "DISCARD SEQUENCES") {
    changes_.sequences.on_discarded();
  }
  if (!talk_.tracks) {
    const bool defines = tag.starts_with("CREATE") || tag.starts_with("ALTER");
    changes_.flags |= (effect_of_tag(tag) & kChangesAccess) | (defines ? kChangesCatalog : 0);
    return;
  }
  if (tag == "LOAD") changes_.libraries.on_load();
  changes_.flags |= effect_of_tag(tag);
  if (!changes_.has(kUtility)) note({.flags = kOpaque}, {});
  if ((tag == "SET" || tag == "RESET") && !changes_.settings.on_set_command()) {
    note({.flags = kAnySetting | kUntraceable}, {});
  }
}

void StateTracker::follow_two_phase(std::string_view tag) {
  constexpr Flags kChanges = kChangesCatalog | kChangesAccess;
  KnowledgeStore& catalog = talk_.server.pool->knowledge;
  if (tag == "PREPARE TRANSACTION" && changes_.has(kChanges))
    catalog.note_prepared_change(talk_.now);
  if (tag == "COMMIT PREPARED" && catalog.may_commit_change(talk_.now)) changes_.flags |= kChanges;
}

void StateTracker::discard_all() {
  named_.forget_all();
  changes_.sequences.on_discarded();
  changes_.temp_tables.forget();
  changes_.flags |= changes_.settings.on_discard_all();
  if (involves_channels()) {
    changes_.channels.on_discard_all();
    changes_.flags |= kChannels;
  }
  changes_.keeper.on_discard_all();
  talk_.server.tainted |= !talk_.server.baseline.outlasts_discard();
  discarded_ = true;
}

bool StateTracker::should_forward(std::string_view notification) const {
  const bool may_listen =
      changes_.has(kChannels) || pins().has(Pin::Function) || pins().has(Pin::Other);
  return !talk_.tracks || (may_listen && !changes_.channels.listener_has(notification));
}

void StateTracker::on_ready(char status, bool is_shown) {
  if (talk_.queue.answered() > deallocating_at_) deallocating_.clear();
  if ((status == 'I' || end_seen_) && talk_.queue.answered() >= last_end_) last_end_ = 0;
  changes_.committed |= status == 'I' && has_state_to_find();
  if (status == 'I') changes_.sequences.on_transaction_end();
  if (talk_.client->rare_state) talk_.client->rare_state->rereads = false;
  // DISCARD ALL took the server to its own defaults; the next prelude brings back the client's.
  if (is_shown) changes_.settings.report_parameters(std::exchange(discarded_, false));
  if (talk_.queue.empty()) talk_.dialect_in_doubt = false;
  if (changes_.has(kSetsSequence)) talk_.server.pool->knowledge.note_setval();
  if (status == 'I' && changes_.has(kChangesCatalog)) {
    talk_.server.pool->knowledge.outdate();
    talk_.events.emplace_back(event::CatalogChanged{});
  }
  if (status == 'I' && changes_.has(kChangesAccess))
    talk_.events.emplace_back(event::AccessChanged{});
  if (talk_.queue.idle()) end_transaction();
}

void StateTracker::end_transaction() {
  if (!talk_.tracks) {
    changes_.flags = 0;
    return;
  }
  if (!changes_.libraries.end_transaction()) note({.flags = kHiddenLoad}, {});
  changes_.placement.end_transaction();
  if (talk_.client->rare_state) talk_.client->rare_state->restore_failed = false;
  resolver_.end_transaction();
  changes_.flags |= changes_.settings.end_transaction(changes_.flags);
  // A table that travels must be the present role's.
  if (changes_.has(kSettings) && !talk_.server.temp_tables.empty()) changes_.flags |= kTempObjects;
  inquiry_.end_transaction();
  if (pins().has(Pin::Sequence) && changes_.has(kCodeReadsSequence))
    changes_.keeper.hold_sequences();
  if (changes_.sequences.advanced() && !changes_.sequences.wants_capture()) {
    if (changes_.has(kAdvancesSequence)) changes_.keeper.hold_sequences();
    changes_.sequences.begin_link();
  }
  if (talk_.client->rare_state && !changes_.sequences.owns_server())
    talk_.client->rare_state->wants_server = 0;
  changes_.flags &= changes_.has(kProbed) ? kProbed | kDynamicSql : 0;
  if (!changes_.has(kSettings)) talk_.parse_epoch = 0;
}

void StateTracker::end_sequence_pin() {
  changes_.keeper.set(Pin::Sequence, false);
  talk_.server.pool->knowledge.note_unused_hold();
}

}  // namespace cistern
