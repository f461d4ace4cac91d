#include "pooler/backend/shared_batch.h"

#include <algorithm>

#include "pooler/admission/classes.h"
#include "pooler/backend/internal_query.h"
#include "pooler/backend/reports.h"
#include "pooler/backend/server_loss.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Statements that nobody waits for are cancelled after this long, at the price of a connection.
constexpr Duration kWorthClosing = std::chrono::milliseconds(100);
constexpr std::size_t kFullBatch = 64;

}  // namespace

// To the server the batch is one client, with its members' settings and their statements.
void SharedBatch::open(GroupKey group, const RoutePtr& route, const RoutePtr& source,
                       const ClientSession& first) {
  group_ = group;
  route_ = route;
  source_ = source;
  position_ = 0;
  session_.id = ClientSession::kOwn;
  session_.settings = first.settings;
  session_.reported = first.reported;
  session_.reported_at_login = first.reported_at_login;
  session_.awaits_sync = false;
  rules_.mode = PoolMode::Transaction;
  const SessionRules& pool_rules = worker_.shard(*route).rules;
  rules_.max_prepared_statements = std::max(pool_rules.max_prepared_statements, 1);
  rules_.max_session_state = kLargeReply;
  rules_.max_packet_size = pool_rules.max_packet_size;
}

SharedBatch::Ticket SharedBatch::add(SharedReader& reader, const ShortRead& read,
                                     std::uint64_t history_key, std::uint64_t position) {
  position_ = std::max(position_, position);
  members_.push_back({&reader, read.bytes.size(), history_key});
  work_ += history_.cost(history_key);
  if (read.statement == nullptr) {
    requests_.append(read.bytes);
  } else {
    Writer(requests_, frontend::kBind)
        .text("")
        .text(name_for(*read.statement))
        .bytes(read.bind_fields);
    requests_.append(read.bytes.substr(peek_message(read.bytes)->size));
  }
  return {*this, members_.size() - 1};
}

bool SharedBatch::is_full() const { return members_.size() == kFullBatch || work_ >= kSlowRead; }

std::string_view SharedBatch::name_for(const std::shared_ptr<Statement>& statement) {
  for (auto& [name, held] : session_.statements) {
    if (held->definition != statement->definition || held->shape != statement->shape) continue;
    // The server's copy must be no older than any member's, or a schema change could fail it.
    if (statement->id > held->id) held = statement;
    return name;
  }
  return session_.statements.emplace(std::to_string(session_.statements.size()), statement)
      .first->first;
}

void SharedBatch::start() {
  in_flight_ = true;
  progress_at_ = worker_.now();
  set_alarm(worker_.loop(), progress_at_ + kSlowRead);
  const Settings& settings = worker_.settings();
  const GroupSpec group = group_for(nullptr, application_of(session_, settings), settings);
  ServerRequest& request = request_.emplace(*source_, static_cast<Borrower&>(*this), progress_at_);
  request.requests = static_cast<std::uint16_t>(members_.size());
  lender_.borrow(request, {0, session_.settings.hash(), &group});
}

void SharedBatch::on_server(Lease lease) {
  Server& server = *lease;
  // It has news, such as a reloaded default, which each client must hear on a link of its own.
  const bool has_news = server.session.settings == session_.settings &&
                        server.session.reported.hash() != session_.reported->hash();
  const bool is_fit =
      source_ == route_ || (answers_alike(server, *route_) && has_replayed(server, position_));
  if (has_news || !is_fit || !server.session.residue.libraries.empty()) {
    lease.release();
    return on_no_server({});
  }
  Stats& stats = worker_.shard(*route_).stats;
  stats[Stat::ServerAssignments] += members_.size();
  stats.observe(Stat::WaitTime, elapsed(request_->since, worker_.now()), members_.size());
  lease_ = std::move(lease);
  server.used = true;
  served_at_ = progress_at_ = worker_.now();
  server.link_to(*this, session_, replies_, rules_, stats);
  server.begin_metering(session_, rules_, request_->since, request_->requests);
  send_requests();
  if (server.link().broken()) abort("a shared pipeline failed");
}

void SharedBatch::on_no_server(const Refusal& /*refusal*/) {
  request_.reset();
  recall_from(0);
  finish();
}

void SharedBatch::send_requests() {
  if (requests_.empty()) return;
  requests_.consume(lease_.link().from_client(requests_.view(), worker_.now()));
  lease_->flush();
}

void SharedBatch::on_replies() {
  Link& link = lease_.link();
  if (link.broken()) return abort("a shared pipeline failed");
  deliver_replies();
  if (link.said_fatal()) return pass_on_fatal_error() ? void() : abort("a shared pipeline failed");
  if (answered_ < members_.size() && replies_.size() > kLargeReply) {
    history_.note(members_[answered_].history_key, false);
    return abort("a shared read returned too much");
  }
  send_requests();
  if (link.broken()) return abort("a shared pipeline failed");
  set_alarm(worker_.loop(), worker_.now() + kSlowRead);
  if (answered_ < members_.size() || !lease_->in_step()) return;
  if (link.settle().kind != Link::Result::Kind::Free) return abort("a shared pipeline failed");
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
  std::size_t delivered = 0;
  std::string_view rest = all;
  while (const auto message = take_message(rest)) {
    if (message->type == backend::kParameterStatus || message->type == backend::kNotification) {
      // As when a view calls set_config. On a link of its own, that stays with the one client.
      if (!std::exchange(tainted_, true) && answered_ < members_.size()) {
        history_.note(members_[answered_].history_key, false);
        recall_from(answered_);
      }
    }
    if (message->type != backend::kReady) continue;
    const std::size_t end = all.size() - rest.size();
    Member& member = members_[answered_++];
    // The first reply's time includes the round trip, which holds nobody up. The cap keeps room
    // for a second request in each batch, without which the cost could never fall again.
    if (answered_ > 1) {
      history_.note_cost(member.history_key,
                         std::min(elapsed(progress_at_, worker_.now()), kSlowRead));
    }
    if (SharedReader* reader = std::exchange(member.reader, nullptr)) {
      served_at_ = worker_.now();
      ++delivered_;
      reader->on_shared_reply(member.request_size, all.substr(delivered, end - delivered));
    }
    worker_.loop().gathering().count(1);
    delivered = end;
    progress_at_ = worker_.now();
  }
  replies_.consume(delivered);
}

// Whoever ends the session of a read that has been seen to be slow means that read, so it must not
// run again, unless its host has failed. Any other is there by chance. Returns whether that is
// being found out.
bool SharedBatch::pass_on_fatal_error() {
  if (asking_) return true;
  if (in_flight_ || answered_ == members_.size() || members_[answered_].reader == nullptr)
    return false;
  for (std::string_view rest = replies_.view(); const auto message = take_message(rest);) {
    if (message->type != backend::kError || !is_fatal(message->body())) continue;
    const auto act = [this,
                      error = first_error(message->bytes).value_or(Refusal{})](bool host_failed) {
      SharedReader* reader = members_[answered_].reader;
      if (reader != nullptr && !host_failed) reader->on_terminated(error);
      abort("a shared pipeline failed");
    };
    ask_if_host_failed(*lease_, message->body(),
                       worker_.loop().callback(asking_.emplace().guard(act)));
    return true;
  }
  return false;
}

void SharedBatch::drop(std::size_t place) {
  if (std::exchange(members_[place].reader, nullptr) == nullptr) return;
  // If that leaves a slow statement running for nobody, the alarm ends it.
  if (lease_) set_alarm(worker_.loop(), worker_.now() + kSlowRead);
}

void SharedBatch::recall_from(std::size_t first) {
  for (std::size_t i = first; i < members_.size(); ++i) {
    if (SharedReader* reader = std::exchange(members_[i].reader, nullptr)) reader->on_recalled();
  }
}

void SharedBatch::on_alarm() {
  if (!route_ || asking_ || (!in_flight_ && !lease_)) return;
  if (worker_.now() < progress_at_ + kSlowRead) {
    return set_alarm(worker_.loop(), progress_at_ + kSlowRead);
  }
  if (!lease_) {
    // Each waits on its own from here, with its own timeouts.
    return on_no_server({});
  }
  if (answered_ == members_.size()) return;
  history_.note(members_[answered_].history_key, false);
  land();
  recall_from(answered_ + 1);
  const bool unwanted = members_[answered_].reader == nullptr;
  if (unwanted && worker_.now() >= served_at_ + kWorthClosing) {
    return abort("a slow shared read was abandoned");
  }
  set_alarm(worker_.loop(), worker_.now() + kWorthClosing / 4);
}

void SharedBatch::abort(const char* reason) {
  lease_.close(reason);
  recall_from(answered_);
  finish();
}

void SharedBatch::land() {
  if (std::exchange(in_flight_, false)) owner_.on_landed(group_);
}

void SharedBatch::finish() {
  land();
  request_.reset();
  asking_.reset();
  route_.reset();
  source_.reset();
  session_.statements.clear();
  members_.clear();
  answered_ = 0;
  work_ = {};
  tainted_ = false;
  requests_.clear();
  replies_.clear();
  owner_.on_finished(*this, std::exchange(delivered_, 0));
}

void SharedBatch::describe_link(ConnectionInfo& server) {
  server.application_name = session_.settings.find("application_name").value_or("");
}

}  // namespace cistern
