#include "pooler/proxy/shared_pipelines.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// A statement that takes longer, or returns more, is not one to queue behind. Nor is a batch.
constexpr Duration kSlowRead = std::chrono::milliseconds(5);
constexpr std::size_t kLargeReply = 64 << 10;

// Statements that nobody waits for are cancelled after this long, at the price of a connection.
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
  const Settings& settings = worker_.settings();
  std::shared_ptr<const Knowledge>& knowledge = route->lane(worker_.index()).knowledge;
  route->context.knowledge.refresh(knowledge, worker_.now());
  if ((settings.server_reset_query_always && !settings.server_reset_query.empty()) ||
      !read.is_plain(*knowledge, session)) {
    return nullptr;
  }
  const SharedBatch::GroupKey group_key(route.get(),
                                        session.settings.hash() ^ session.reported->hash());
  Group& group = groups_[group_key];
  if (group.gathering == nullptr) {
    if (spare_.empty()) {
      spare_.push_back(batches_.emplace_back(std::make_unique<SharedBatch>(*this, worker_)).get());
    }
    group.gathering = gathered_.emplace_back(spare_.back());
    spare_.pop_back();
    group.gathering->open(group_key, route, session);
    worker_.loop().hurry();
  }
  SharedBatch* batch = group.gathering;
  if (batch->session_.settings != session.settings) return nullptr;
  batch->add(client, read, key);
  batch->work_ += standings_.cost(key);
  if (batch->members_.size() == kFullBatch || batch->work_ >= kSlowRead) {
    group.gathering = nullptr;
    worker_.loop().hurry();
  }
  return batch;
}

void SharedPipelines::dispatch() {
  // Starting a batch may recall clients, whose next requests add to the list.
  for (std::size_t i = 0; i < gathered_.size();) {
    SharedBatch& batch = *gathered_[i];
    Group& group = groups_[batch.group_];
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
  const auto group = groups_.find(batch.group_);
  if (--group->second.in_flight == 0 && group->second.gathering == nullptr) groups_.erase(group);
  if (!gathered_.empty()) worker_.loop().hurry();
}

// To the server the batch is one client, with its members' settings and their statements.
void SharedBatch::open(GroupKey group, const std::shared_ptr<Route>& route,
                       const ClientSession& first) {
  group_ = group;
  route_ = route;
  session_.id = ClientSession::kOwn;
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
  since = progress_at_ = worker_.now();
  worker_.set_alarm(*this, progress_at_ + kSlowRead);
  worker_.borrow(*route_, *this, {0, session_.settings.hash()});
}

void SharedBatch::on_server(Server& server) {
  // It has news, such as a reloaded default, which each client must hear on a link of its own.
  const bool has_news = server.session.settings == session_.settings &&
                        server.session.reported.hash() != session_.reported->hash();
  if (has_news || !server.session.residue.libraries.empty()) {
    worker_.release(server);
    return on_no_server({});
  }
  Stats& stats = route_->lane(worker_.index()).stats;
  stats[Stat::ServerAssignments] += members_.size();
  stats.observe(Stat::WaitTime, elapsed(since, worker_.now()), members_.size());
  server_ = &server;
  server.used = true;
  served_at_ = progress_at_ = worker_.now();
  server.link_to(*this, session_, replies_, rules_, stats);
  send_requests();
  if (server.link().broken()) abort("a shared pipeline failed");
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
  if (link.broken()) return abort("a shared pipeline failed");
  deliver_replies();
  if (link.replies().said_fatal()) {
    pass_on_fatal_error();
    return abort("a shared pipeline failed");
  }
  if (answered_ < members_.size() && replies_.size() > kLargeReply) {
    owner_.standings_.note(members_[answered_].standing_key, false);
    return abort("a shared read returned too much");
  }
  send_requests();
  if (link.broken()) return abort("a shared pipeline failed");
  worker_.set_alarm(*this, worker_.now() + kSlowRead);
  if (answered_ < members_.size() || !server_->in_step()) return;
  if (link.settle() != Link::Standing::Free) return abort("a shared pipeline failed");
  release_server();
  finish();
}

void SharedBatch::release_server() {
  Server& server = *std::exchange(server_, nullptr);
  if (!tainted_) return worker_.release(server);
  // Without tracking a server may hold what its clients rely on, such as connect_query's work.
  if (route_->lane(worker_.index()).rules.tracking && server.session.baseline.outlasts_discard()) {
    Errand::reset(worker_, server, "DISCARD ALL");
  } else {
    server.leave_to_close("a shared read changed the session");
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
        owner_.standings_.note(members_[answered_].standing_key, false);
        recall_from(answered_);
      }
    }
    if (message->type != backend::kReady) continue;
    const std::size_t end = all.size() - rest.size();
    Member& member = members_[answered_++];
    // The first reply's time includes the round trip, which holds nobody up. The cap keeps room
    // for a second request in each batch, without which the cost could never fall again.
    if (answered_ > 1) {
      owner_.standings_.note_cost(member.standing_key,
                                  std::min(elapsed(progress_at_, worker_.now()), kSlowRead));
    }
    if (Client* client = std::exchange(member.client, nullptr)) {
      served_at_ = worker_.now();
      ++owner_.reads_;
      client->on_shared_reply(member.request_size, all.substr(delivered, end - delivered));
    }
    worker_.loop().gathering().count(1);
    delivered = end;
    progress_at_ = worker_.now();
  }
  replies_.consume(delivered);
}

// Whoever ends the session of a read that has been seen to be slow means that read, so it must not
// run again. Any other is there by chance.
void SharedBatch::pass_on_fatal_error() {
  if (in_flight_ || answered_ == members_.size()) return;
  Client* client = members_[answered_].client;
  std::string_view rest = replies_.view();
  while (const auto message = client != nullptr ? take_message(rest) : std::nullopt) {
    if (message->type != backend::kError || !is_fatal(message->body())) continue;
    return client->refuse(Refusal{std::string(error_field(message->body(), 'C')),
                                  std::string(error_field(message->body(), 'M'))});
  }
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
  // A live upgrade cannot carry a batch, and would otherwise stall every client for this one read.
  const bool unwanted = members_[answered_].client == nullptr || worker_.suspended();
  if (unwanted && worker_.now() >= served_at_ + kWorthClosing) {
    return abort("a slow shared read was abandoned");
  }
  worker_.set_alarm(*this, worker_.now() + kWorthClosing / 4);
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
  work_ = {};
  tainted_ = false;
  requests_.clear();
  replies_.clear();
  owner_.spare_.push_back(this);
}

void SharedBatch::describe_link(ConnectionInfo& server) {
  server.application_name = session_.settings.find("application_name").value_or("");
}

}  // namespace cistern
