#include "pooler/session/sequences.h"

#include "pooler/catalog/knowledge.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::size_t kMostNames = 64;
constexpr std::size_t kMostRemembered = 1000;

// The server has no values, so those that it gets from now on are the client's.
void start_own_values(ServerSession& server, ClientSession& client) {
  server.readable_sequences.clear();
  server.sequence_owner = client.id;
  client.sequence_server = server.id;
}

// setval changes lastval if it is about the sequence that was last drawn on, even on another
// server.
void follow_setval(const SequenceValues& old, const SequenceValues& found,
                   std::optional<std::int64_t>& last) {
  const auto is_last = [&](const auto& entry) { return entry.second == old.last; };
  for (const auto& entry : old.current) {
    const auto set = found.current.find(entry.first);
    if (!last || !is_last(entry) || set == found.current.end() || is_last(*set)) continue;
    const bool is_sure = std::ranges::count_if(old.current, is_last) == 1;
    last = is_sure ? std::optional(set->second) : std::nullopt;
  }
}

}  // namespace

void Sequences::begin_link() {
  advanced_ = any_ = calls_nextval_ = calls_setval_ = false;
  captured_ = moved_ = outlasts_locks_ = lost_used_ = has_ended_ = has_restored_last_ = false;
  confirmed_ = Confirmed::No;
  names_.clear();
  shared_.reset();
}

// Every call is replaced by the value; see SequenceAnswers.
bool Sequences::is_answered(const SqlEffects& request) const {
  const SequenceValues& known = talk_.client->rare().sequences;
  return !request.has(kUtility | kSequences) && !in_doubt() && known.last &&
         !(request.has(kReadsCurrval) && known.current.empty());
}

std::span<const std::uint32_t> Sequences::on_server() const {
  if (!owns_server() || !talk_.server.has_sequence_values) return {};
  return talk_.server.readable_sequences;
}

// Null where that cannot be done, or would cost too much: it reads every row that they sum up.
const CatalogVersions* Sequences::versions_to_confirm() const {
  constexpr std::size_t kMostRows = 3000;
  const Knowledge& known = resolver_.knowledge();
  if (!known.current || !talk_.server.has_plpgsql) return nullptr;
  const CatalogVersions& versions = known.whole->versions;
  const std::size_t rows =
      CatalogVersions::rows_in(versions.code) + CatalogVersions::rows_in(versions.relations);
  return rows <= kMostRows ? &versions : nullptr;
}

// Code may have been made to read them a moment ago, and a scrub spares a server with a cache. Once
// the client has drawn, its own values would go with the others'.
bool Sequences::must_confirm_code(const SqlEffects& request) const {
  if (!talk_.server.has_sequence_cache || advanced_ || request.has(kUtility)) return false;
  const bool is_due = request.has(kRunsFunction | kRunsView | kSequences)
                          ? confirmed_ != Confirmed::ForRequest
                          : request.has(kRunsCode) && confirmed_ == Confirmed::No;
  return is_due && versions_to_confirm() != nullptr;
}

bool Sequences::distrusts_code(const SqlEffects& request) const {
  if (!talk_.server.has_sequence_cache || !request.has(kRunsFunction | kRunsView)) return false;
  return versions_to_confirm() == nullptr || request.has(kUtility) ||
         (advanced_ && !request.has(kCachedSequence));
}

bool Sequences::reads_for_real(const SqlEffects& request) const {
  return request.has(kCodeReadsSequence | kDynamicSql) || distrusts_code(request) ||
         (request.has(kReadsSequence) && !is_answered(request));
}

// Whether the request may ask for an earlier lastval that cannot be put into its text, and may be
// given it otherwise. What takes a snapshot must not come before a SET TRANSACTION.
bool Sequences::restores_last(const SqlEffects& request) const {
  const bool of_stored_code =
      request.has(kReadsOldSequence) && request.has(kRunsFunction | kRunsView) &&
      (request.has(kNeedsLastval) || !request.has(kAdvancesSequence | kReadsCurrval));
  const bool of_this_transaction = advanced_ && request.has(kRunsFunction) &&
                                   request.has(kReadsSequence | kCodeReadsSequence) &&
                                   !request.has(kReadsCurrval);
  const char status = talk_.queue.status();
  const bool may_take_snapshot = !request.has(kUtility) || status == 'I' ||
                                 (status == 'T' && !request.has(kPrecedesSnapshot | kBegins));
  return (of_stored_code || of_this_transaction) && !in_doubt() &&
         talk_.client->rare().sequences.last && may_take_snapshot && can_restore_last();
}

bool Sequences::can_restore_last() const {
  const ServerSession& server = talk_.server;
  return server.has_plpgsql && !server.pool->lacks_temp_probe && !server.pool->lacks_catalog;
}

bool Sequences::needs_preparing(const SqlEffects& request) const {
  if (!talk_.server.has_sequence_values) return restores_last(request);
  if (owns_server()) {
    return restores_last(request) && !has_restored_last_ &&
           std::ranges::count(on_server(), CaptureNotice::kLastval) == 0;
  }
  if (reads_for_real(request) || must_confirm_code(request)) return true;
  if (!request.has(kSequences)) return false;
  return !shared_ || request.has(kAnySequence) ||
         !std::ranges::includes(shared_->names, sequences_of(request));
}

std::string Sequences::prepare(const SqlEffects& request, bool code_may_read) {
  ServerSession& server = talk_.server;
  if (server.has_sequence_values && owns_server()) {
    has_restored_last_ = server.residue.used_temp_tables = true;
    return default_last_sql(*talk_.client->rare().sequences.last);
  }
  const CatalogVersions* confirms = must_confirm_code(request) ? versions_to_confirm() : nullptr;
  confirmed_ = Confirmed::ForRequest;
  if (confirms != nullptr && !request.has(kSequences) && !reads_for_real(request))
    return confirm_code_sql(*confirms);
  // A capture takes a snapshot, which must not come before a BEGIN or a SET TRANSACTION. And the
  // one afterwards must see the same sequences.
  const bool may_share = server.has_sequence_cache && server.has_plpgsql && !code_may_read &&
                         server.cache_epoch == server.pool->knowledge.sequence_epoch() &&
                         !reads_for_real(request) && !moved_ &&
                         !request.has(kAnySequence | kUtility | kMovesNames);
  if (!may_share) {
    server.has_sequence_cache = false;
    start_own_values(server, *talk_.client);
    if (shared_ && in_doubt()) talk_.client->change_rare().sequences = {};
    shared_.reset();
    lost_used_ |= advanced_;
    if (!restores_last(request)) return "DISCARD SEQUENCES";
    has_restored_last_ = server.has_sequence_values = server.residue.used_temp_tables = true;
    return restore_last_sql(*talk_.client->rare().sequences.last);
  }
  const bool first = !shared_;
  if (first) shared_ = Shared{};
  std::set<std::string> names = sequences_of(request);
  std::erase_if(names,
                [this](const std::string& name) { return !shared_->names.insert(name).second; });
  ++shared_->unanswered;
  const auto phase = first ? Capture::Phase::First : Capture::Phase::More;
  if (names_of_any_schema(names).empty())
    return Capture{phase, names, {}, Capture::Search::None, confirms}.sql();
  return Capture{phase, names, talk_.client->rare().sequences, Capture::Search::KnownNamesakes,
                 confirms}
      .sql();
}

void Sequences::before(const SqlEffects& request) {
  ServerSession& server = talk_.server;
  has_restored_last_ = false;
  if (confirmed_ == Confirmed::ForRequest) confirmed_ = Confirmed::Earlier;
  // A FETCH, or a deferred trigger, may draw what an earlier request was noted for.
  if (request.has(kUtility)) captured_ = false;
  // Outside a block, a DO or a CALL may commit, and no tag tells.
  outlasts_locks_ |= request.has(kUtility) && request.has(kRunsCode) &&
                     (talk_.queue.status() != 'T' || has_ended_);
  if (!request.has(kSequences)) return;
  if (!server.has_sequence_values) {
    start_own_values(server, *talk_.client);
  } else if (shared_) {
    server.sequence_owner = talk_.client->sequence_server = 0;
  }
  server.has_sequence_values = true;
  note_advances(request);
}

void Sequences::note_advances(const SqlEffects& request) {
  if (!request.has(kSequences) || (!owns_server() && !shared_)) return;
  ServerSession& server = talk_.server;
  if (request.has(kCachedSequence) && !std::exchange(server.has_sequence_cache, true))
    server.cache_epoch = server.pool->knowledge.sequence_epoch();
  advanced_ = true;
  captured_ = false;
  calls_nextval_ |=
      request.has(kAnySequence) && request.has(kAdvancesSequence) && !request.has(kDynamicSql);
  calls_setval_ |= request.has(kAnySequence) && request.has(kSetsSequence);
  any_ |= request.has(kAnySequence) || names_.size() > kMostNames;
  if (names_.size() <= kMostNames) names_.merge(sequences_of(request));
}

SqlEffects Sequences::possible_draws() const {
  if (!advanced_) return {};
  SqlEffects draws{.flags = kAdvancesSequence | (any_ ? kAnySequence : 0)};
  for (const std::string& name : names_) draws.add({Fact::Kind::Sequence, true, name});
  return draws;
}

void Sequences::on_error() {
  if (prepared_by_ == 0 || !talk_.queue.error_reaches(prepared_by_)) return;
  talk_.server.sequence_owner = 0;
  talk_.server.has_sequence_values = true;
}

void Sequences::on_discarded() {
  lost_used_ |= advanced_;
  if (talk_.client->rare_state) talk_.client->rare_state->sequences = {};
  talk_.server.has_sequence_cache = false;
  start_own_values(talk_.server, *talk_.client);
  shared_.reset();
}

// What the client was given earlier counts only if nothing has replaced it.
bool Sequences::must_capture_before(const SqlEffects& request) const {
  if (!wants_capture() || captured_) return false;
  if (shared_) {
    return request.has(kReadsSequence | kCodeReadsSequence | kDynamicSql | kAnySequence) ||
           distrusts_code(request) || needs_preparing(request);
  }
  return request.has(kReadsSequence | kReadsOldSequence) && !talk_.client->rare().sequences.empty();
}

std::string Sequences::capture_sql(bool next_may_draw) const {
  using enum Capture::Search;
  const bool is_locked =
      (talk_.queue.status() == 'T' || talk_.queue.batch_open()) && !outlasts_locks_;
  const bool is_vague = !names_of_any_schema(names_).empty();
  const auto search = is_locked && (any_ || moved_ || is_vague || next_may_draw) ? Used
                      : calls_setval_                                            ? All
                      : any_ && calls_nextval_                                   ? AllIfDrawn
                      : any_                                                     ? AllIfNew
                      : moved_                                                   ? Namesakes
                      : is_vague                                                 ? KnownNamesakes
                                                                                 : None;
  return Capture{Capture::Phase::After, names_, talk_.client->rare().sequences, search}.sql();
}

void Sequences::on_notice(std::string_view text) {
  using enum CaptureNotice::Kind;
  const auto notice = CaptureNotice::read(text);
  const bool after = notice && notice->phase == Capture::Phase::After;
  if (!notice || (!after && !shared_)) return;
  if (notice->kind == End) {
    if (!after) --shared_->unanswered;
    return;
  }
  if (notice->kind == Missing) {
    missed_name_ |= after;
    return;
  }
  if (notice->kind == Locked || notice->kind == Unreadable) {
    met_lock_ |= notice->kind == Locked;
    unread_.insert(notice->sequence);
    return;
  }
  const bool is_last = notice->sequence == CaptureNotice::kLastval;
  if (is_last && notice->phase == Capture::Phase::More) return;
  if (!after && !shared_->seen.insert(notice->sequence).second) return;
  if (notice->kind == Undefined) return;
  SequenceValues& values = after ? after_ : shared_->before;
  is_last ? void(values.last = notice->value)
          : void(values.current.try_emplace(notice->sequence, notice->value));
}

// Only what is known to have changed is the client's.
void Sequences::drop_others_values(const Shared& shared, SequenceValues& found) {
  std::erase_if(found.current, [&](const auto& entry) {
    if (!shared.seen.contains(entry.first)) {
      unread_.insert(entry.first);
      return true;
    }
    const auto old = shared.before.current.find(entry.first);
    return old != shared.before.current.end() && old->second == entry.second;
  });
  const auto is_last = [&](const auto& entry) { return entry.second == found.last; };
  if (!found.last || std::ranges::any_of(found.current, is_last)) return;
  const bool was_seen = shared.seen.contains(CaptureNotice::kLastval);
  if (!was_seen) unread_.insert(CaptureNotice::kLastval);
  if (!was_seen || found.last == shared.before.last) found.last.reset();
}

// A new number that no sequence accounts for may be from one that has just got another name.
void Sequences::doubt_known_values(const SequenceValues& found) {
  const SequenceValues& known = talk_.client->rare().sequences;
  const auto is_last = [&](const auto& entry) { return entry.second == found.last; };
  if (!found.last || found.last == known.last || std::ranges::any_of(found.current, is_last))
    return;
  for (const auto& entry : known.current) unread_.insert(entry.first);
}

bool Sequences::finish_capture() {
  SequenceValues found = std::exchange(after_, {});
  if (shared_) drop_others_values(*shared_, found);
  if (shared_ ? shared_->unanswered > 0 : !owns_server()) found = {};
  if (owns_server()) {
    std::vector<std::uint32_t>& readable = talk_.server.readable_sequences;
    const auto add = [&](std::uint32_t oid) {
      if (readable.size() < kMostRemembered && std::ranges::count(readable, oid) == 0)
        readable.push_back(oid);
    };
    if (found.last) add(CaptureNotice::kLastval);
    for (const auto& entry : found.current) add(entry.first);
  }
  if (std::exchange(missed_name_, false)) doubt_known_values(found);
  const std::set<std::uint32_t> unread = std::exchange(unread_, {});
  if (talk_.queue.idle()) {
    begin_link();
  } else {
    // A portal that is already bound may have yet to run, so the transaction's end captures again.
    captured_ = true;
  }
  if (found.empty() && unread.empty()) return false;
  SequenceValues& values = talk_.client->change_rare().sequences;
  const SequenceValues old = values;
  // An error is better than an older number.
  for (const std::uint32_t sequence : unread) {
    sequence == CaptureNotice::kLastval ? values.last.reset()
                                        : void(values.current.erase(sequence));
  }
  if (found.last) values.last = found.last;
  if (!found.last) follow_setval(old, found, values.last);
  if (values.current.size() >= kMostRemembered) values.current.clear();
  for (const auto& [oid, value] : found.current) values.current[oid] = value;
  return values != old || !unread.empty();
}

}  // namespace cistern
