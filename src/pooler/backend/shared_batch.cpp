#include "pooler/backend/shared_batch.h"

#include <algorithm>

#include "pooler/admission/classes.h"
#include "pooler/backend/internal_query.h"
#include "pooler/backend/read_gate.h"
#include "pooler/backend/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Statements that nobody waits for are cancelled after this long, at the price of a connection.
constexpr Duration kWorthClosing = std::chrono::milliseconds(100);
constexpr const char* kFailed = "a shared pipeline failed";

// Whether the read might fare better with no read-only session and no other reads around it.
bool is_owed_to_sharing(std::string_view replies) {
  const auto error = first_error(replies);
  return error && (error->code.starts_with("25") || error->code.starts_with("40"));
}

}  // namespace

void SharedBatch::open(const RoutePtr& route, const RoutePtr& source, const SharingTerms& terms,
                       const Sharable& first) {
  route_ = route;
  source_ = source;
  position_ = 0;
  session_.open(terms, first, worker_.shard(*route).rules);
}

SharedBatch::Ticket SharedBatch::add(const Member& member, const Sharable& read,
                                     std::uint64_t position) {
  position_ = std::max(position_, position);
  members_.push_back(member);
  session_.add(read);
  return {*this, members_.size() - 1};
}

void SharedBatch::start() {
  session_.seal();
  in_flight_ = true;
  progress_at_ = worker_.now();
  set_alarm(worker_.loop(), deadline());
  const Settings& settings = worker_.settings();
  const ClientSession& client = session_.client();
  const GroupSpec group = group_for(nullptr, application_of(client, settings), settings);
  ServerRequest& request = request_.emplace(*source_, static_cast<Borrower&>(*this), progress_at_);
  request.requests = static_cast<std::uint16_t>(members_.size());
  lender_.borrow(request, {0, client.settings.hash(), &group});
}

void SharedBatch::dissolve() {
  request_.reset();
  recall_from(0);
  finish();
}

void SharedBatch::on_server(Lease lease) {
  Server& server = *lease;
  const bool is_fit =
      source_ == route_ || (answers_alike(server, *route_) && has_replayed(server, position_));
  const bool can_isolate = session_.can_isolate_on(server.session);
  if (!is_fit || !can_isolate || session_.would_hear_news(server.session) ||
      !server.session.residue.libraries.empty()) {
    if (!can_isolate) note_slow(members_.front());
    lease.release();
    return dissolve();
  }
  Route::Shard& shard = worker_.shard(*route_);
  shard.stats[Stat::ServerAssignments] += members_.size();
  shard.stats.observe(Stat::WaitTime, elapsed(request_->since, worker_.now()), members_.size());
  lease_ = std::move(lease);
  server.used = true;
  sent_at_ = served_at_ = progress_at_ = worker_.now();
  server.link_to(*this, session_.client(), replies_, session_.rules(), shard.stats);
  if (shard.rules.tracking) server.link().carry(session_.reads());
  server.begin_metering(session_.client(), session_.rules(), request_->since, request_->requests);
  send_requests();
  server.link().broken() ? abort(kFailed) : set_alarm(worker_.loop(), deadline());
}

void SharedBatch::send_requests() {
  if (session_.has_sent_all()) return;
  session_.send(lease_.link(), worker_.now());
  lease_->flush();
}

void SharedBatch::on_replies() {
  Link& link = lease_.link();
  if (link.broken()) {
    note_slow(members_.front());
    return abort(kFailed);
  }
  deliver_replies();
  if (link.said_fatal()) return abort(kFailed);
  if (answered_ < members_.size() && replies_.size() > kLargeReply) {
    note_slow(members_[answered_]);
    return abort("a shared read returned too much");
  }
  send_requests();
  if (link.broken()) return abort(kFailed);
  set_alarm(worker_.loop(), deadline());
  if (!session_.has_sent_all() || link.running() || !lease_->in_step()) return;
  if (answered_ < members_.size() || link.settle().kind != Link::Result::Kind::Free)
    return abort(kFailed);
  release_server();
  finish();
}

void SharedBatch::release_server() {
  if (!tainted_) return lease_.release();
  // Without tracking a server may hold what its clients rely on, such as connect_query's work.
  if (worker_.shard(*route_).rules.tracking && lease_->session.baseline.outlasts_discard()) {
    reset_server(std::move(lease_), "DISCARD ALL");
  } else {
    lease_.close("a shared read changed the session");
  }
}

void SharedBatch::deliver_replies() {
  const std::string_view all = replies_.view();
  std::string_view undelivered = all;
  std::string_view rest = all;
  bool failed = false;
  while (const auto message = take_message(rest)) {
    failed |= message->type == backend::kError;
    if (message->type == backend::kParameterStatus || message->type == backend::kNotification) {
      // As when a view calls set_config. On a link of its own, that stays with the one client.
      if (!std::exchange(tainted_, true) && answered_ < members_.size()) {
        note_slow(members_[answered_]);
        recall_from(answered_);
      }
    }
    if (message->type != backend::kReady) continue;
    const std::string_view replies(undelivered.begin(), message->bytes.begin());
    undelivered = rest;
    Member& member = members_[answered_];
    note_reply(member);
    ++answered_;
    SharedReader* reader = std::exchange(member.reader, nullptr);
    if (std::exchange(failed, false) && is_owed_to_sharing(replies)) {
      note_slow(member);
      if (reader != nullptr) reader->on_recalled();
    } else if (reader != nullptr) {
      served_at_ = worker_.now();
      ++delivered_;
      reader->on_shared_reply(member.request_size, replies);
    }
  }
  replies_.consume(all.size() - undelivered.size());
}

void SharedBatch::note_reply(const Member& member) {
  const Time now = worker_.now();
  const Duration took = elapsed(progress_at_, now);
  if (answered_ == 0) first_reply_at_ = now;
  if (ReadHistory::Entry* entry = history_.find(member.history_key); entry && answered_ == 0) {
    congestion().note(elapsed(request_->since, sent_at_), entry->note_round_trip(took, now));
  } else if (entry != nullptr && now == first_reply_at_) {
    // Replies that come all at once do not show how much of their time was work.
    entry->limit_cost(elapsed(sent_at_, now) / static_cast<Duration::rep>(answered_ + 1));
  } else if (entry != nullptr) {
    entry->note_cost(std::min(took, Congestion::kSlowRead));
  }
  if (terms().isolates) {
    // To the link they are all one transaction.
    Stats& stats = worker_.shard(*route_).stats;
    ++stats[Stat::Transactions];
    stats.observe(Stat::TransactionTime, took);
  }
  worker_.loop().gathering().count(1);
  progress_at_ = now;
}

void SharedBatch::note_slow(const Member& member) {
  if (ReadHistory::Entry* entry = history_.find(member.history_key)) entry->note_slow();
}

void SharedBatch::drop(std::size_t place) {
  if (std::exchange(members_[place].reader, nullptr) == nullptr) return;
  // If that leaves a slow statement running for nobody, the alarm ends it.
  if (lease_) set_alarm(worker_.loop(), deadline());
}

void SharedBatch::recall_from(std::size_t first) {
  for (std::size_t i = first; i < members_.size(); ++i) {
    if (SharedReader* reader = std::exchange(members_[i].reader, nullptr)) reader->on_recalled();
  }
}

Time SharedBatch::deadline() const {
  return progress_at_ + (lease_ ? congestion().patience() : congestion().longest_wait());
}

void SharedBatch::on_alarm() {
  if (!route_ || (!in_flight_ && !lease_)) return;
  if (worker_.now() < deadline()) return set_alarm(worker_.loop(), deadline());
  // Each waits on its own from here, with its own timeouts.
  if (!lease_) return dissolve();
  if (is_stranded(*lease_, worker_.now())) return abort("its standby has stopped replaying");
  if (in_flight_ && answered_ < members_.size()) note_slow(members_[answered_]);
  land();
  // The slow one too: it may be behind a migration's lock, and then run code that nobody checked.
  recall_from(answered_);
  if (worker_.now() >= served_at_ + kWorthClosing) return abort("a slow shared read was abandoned");
  set_alarm(worker_.loop(), worker_.now() + kWorthClosing / 4);
}

void SharedBatch::abort(const char* reason) {
  lease_.close(reason);
  recall_from(answered_);
  finish();
}

void SharedBatch::land() {
  if (std::exchange(in_flight_, false)) owner_.on_landed(group());
}

void SharedBatch::finish() {
  land();
  request_.reset();
  route_.reset();
  source_.reset();
  session_.clear();
  members_.clear();
  answered_ = 0;
  tainted_ = false;
  replies_.clear();
  owner_.on_finished(*this, std::exchange(delivered_, 0));
}

void SharedBatch::describe_link(ConnectionInfo& server) {
  server.application_name = session_.client().settings.find("application_name").value_or("");
}

}  // namespace cistern
