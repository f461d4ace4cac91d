#include "pooler/proxy/shared_pipelines.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// A statement that takes longer, or returns more, is not one to queue behind.
constexpr Duration kSlowRead = std::chrono::milliseconds(5);
constexpr std::size_t kLargeReply = 64 << 10;

// A statement that nobody waits for is cancelled after this long, at the price of its connection.
constexpr Duration kWorthClosing = std::chrono::milliseconds(100);

constexpr std::size_t kFullBatch = 64;
// With this many of a group's batches out, the next goes on gathering until one is back or it is
// full. So at low load nothing waits, and at high load batches grow by themselves.
constexpr int kBatchesOut = 2;

}  // namespace

void SharedPipelines::observe(std::uint64_t standing_key, Duration took, std::size_t reply_bytes) {
  standings_.note(standing_key, took < kSlowRead && reply_bytes < kLargeReply / 2);
}

SharedBatch* SharedPipelines::join(Client& client, const std::shared_ptr<Route>& route,
                                   const ClientSession& session, const ShortRead& read) {
  const std::uint64_t key = standing_key(*route, read);
  if (!standings_.is_fast(key)) return nullptr;
  Group& group = groups_[{route.get(), session.settings.hash()}];
  if (group.gathering == nullptr) {
    if (spare_.empty()) {
      spare_.push_back(batches_.emplace_back(std::make_unique<SharedBatch>(*this, worker_)).get());
    }
    group.gathering = gathered_.emplace_back(spare_.back());
    spare_.pop_back();
    group.gathering->open(route, session);
    worker_.loop().hurry();
  }
  SharedBatch* batch = group.gathering;
  if (batch->session_.settings != session.settings) return nullptr;
  batch->add(client, read, key);
  if (batch->members_.size() == kFullBatch) group.gathering = nullptr;
  return batch;
}

void SharedPipelines::dispatch() {
  // Starting a batch may recall clients, whose next requests add to the list.
  for (std::size_t i = 0; i < gathered_.size();) {
    SharedBatch& batch = *gathered_[i];
    Group& group = groups_[{batch.route_.get(), batch.session_.settings.hash()}];
    if (group.gathering == &batch) {
      if (group.in_flight >= kBatchesOut) {
        ++i;
        continue;
      }
      group.gathering = nullptr;
    }
    ++group.in_flight;
    gathered_.erase(gathered_.begin() + i);
    batch.start();
  }
}

void SharedPipelines::land(SharedBatch& batch) {
  if (!std::exchange(batch.in_flight_, false)) return;
  const auto group = groups_.find({batch.route_.get(), batch.session_.settings.hash()});
  if (--group->second.in_flight == 0 && group->second.gathering == nullptr) groups_.erase(group);
  if (!gathered_.empty()) worker_.loop().hurry();
}

// To the server the batch is one client, with its members' settings and their statements.
void SharedBatch::open(const std::shared_ptr<Route>& route, const ClientSession& first) {
  route_ = route;
  session_.id = UINT64_MAX;
  session_.settings = first.settings;
  session_.reported = first.reported;
  session_.reported_at_login = first.reported_at_login;
  session_.awaits_sync = false;
  rules_.mode = PoolMode::Transaction;
  const SessionRules& pool_rules = route->lane(worker_.index()).rules;
  rules_.max_prepared_statements = std::max(pool_rules.max_prepared_statements, 1);
  rules_.max_session_state = kLargeReply;
  rules_.max_packet_size = pool_rules.max_packet_size;
}

void SharedBatch::add(Client& client, const ShortRead& read, std::uint64_t standing_key) {
  members_.push_back({&client, read.bytes.size(), standing_key});
  if (read.statement == nullptr) return requests_.append(read.bytes);
  Writer(requests_, frontend::kBind)
      .text("")
      .text(name_for(*read.statement))
      .bytes(read.bind_fields);
  requests_.append(read.bytes.substr(peek_message(read.bytes)->size));
}

std::string_view SharedBatch::name_for(const std::shared_ptr<Statement>& statement) {
  for (const auto& [name, held] : session_.statements) {
    if (held->definition == statement->definition && held->shape == statement->shape) return name;
  }
  return session_.statements.emplace(std::to_string(session_.statements.size()), statement)
      .first->first;
}

void SharedBatch::start() {
  in_flight_ = true;
  since = progress_at_ = worker_.now();
  worker_.set_alarm(*this, progress_at_ + kSlowRead);
  worker_.borrow(*route_, *this, {0, session_.settings.hash()});
}

void SharedBatch::on_server(Server& server) {
  Stats& stats = route_->lane(worker_.index()).stats;
  stats[Stat::ServerAssignments] += members_.size();
  stats.observe(Stat::WaitTime, elapsed(since, worker_.now()), members_.size());
  server_ = &server;
  server.used = true;
  progress_at_ = worker_.now();
  server.link_to(*this, session_, replies_, rules_, stats);
  send_requests();
}

void SharedBatch::on_no_server(const Refusal& /*refusal*/) {
  recall_from(0);
  finish();
}

void SharedBatch::send_requests() {
  if (requests_.empty()) return;
  requests_.consume(server_->link().from_client(requests_.view(), worker_.now()));
  server_->flush();
}

void SharedBatch::on_replies() {
  Link& link = server_->link();
  if (link.refusal() || link.replies().prelude_cancelled() || link.replies().said_fatal()) {
    return abort("a shared pipeline failed");
  }
  deliver_replies();
  if (answered_ < members_.size() && replies_.size() > kLargeReply) {
    owner_.standings_.note(members_[answered_].standing_key, false);
    return abort("a shared read returned too much");
  }
  send_requests();
  worker_.set_alarm(*this, worker_.now() + kSlowRead);
  if (answered_ < members_.size() || !server_->in_step()) return;
  if (link.settle() != Link::Standing::Free) return abort("a shared pipeline failed");
  worker_.release(*std::exchange(server_, nullptr));
  finish();
}

void SharedBatch::deliver_replies() {
  const std::string_view all = replies_.view();
  std::size_t delivered = 0;
  std::string_view rest = all;
  while (const auto message = take_message(rest)) {
    if (message->type != backend::kReady) continue;
    const std::size_t end = all.size() - rest.size();
    Member& member = members_[answered_++];
    if (Client* client = std::exchange(member.client, nullptr)) {
      client->on_shared_reply(member.request_size, all.substr(delivered, end - delivered));
    }
    worker_.loop().gathering().count(1);
    delivered = end;
    progress_at_ = worker_.now();
  }
  replies_.consume(delivered);
}

void SharedBatch::drop(const Client& client) {
  std::ranges::find(members_, &client, &Member::client)->client = nullptr;
  // If that leaves a slow statement running for nobody, the alarm ends it.
  if (server_ != nullptr) worker_.set_alarm(*this, worker_.now() + kSlowRead);
}

void SharedBatch::recall_from(std::size_t first) {
  for (std::size_t i = first; i < members_.size(); ++i) {
    if (Client* client = std::exchange(members_[i].client, nullptr)) client->on_recalled();
  }
}

void SharedBatch::on_alarm() {
  if (!route_ || (!in_flight_ && server_ == nullptr)) return;
  if (worker_.now() < progress_at_ + kSlowRead) {
    return worker_.set_alarm(*this, progress_at_ + kSlowRead);
  }
  if (server_ == nullptr) {
    // Each waits on its own from here, with its own timeouts.
    route_->pool.withdraw(*this);
    return on_no_server({});
  }
  if (answered_ == members_.size()) return;
  owner_.standings_.note(members_[answered_].standing_key, false);
  owner_.land(*this);
  recall_from(answered_ + 1);
  if (members_[answered_].client != nullptr) return;
  if (worker_.now() >= progress_at_ + kWorthClosing)
    return abort("a slow shared read was abandoned");
  worker_.set_alarm(*this, progress_at_ + kWorthClosing);
}

void SharedBatch::abort(const char* reason) {
  std::exchange(server_, nullptr)->leave_to_close(reason);
  recall_from(answered_);
  finish();
}

void SharedBatch::finish() {
  owner_.land(*this);
  route_.reset();
  session_.statements.clear();
  members_.clear();
  answered_ = 0;
  requests_.clear();
  replies_.clear();
  owner_.spare_.push_back(this);
}

void SharedBatch::describe_link(ConnectionInfo& server) {
  server.application_name = session_.settings.find("application_name").value_or("");
}

}  // namespace cistern
