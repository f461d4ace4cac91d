#include "pooler/simulator/model_cluster.h"

#include <algorithm>

#include "pooler/wire/writer.h"

namespace cistern::simulator {

using namespace std::literals;

namespace {

void excuse_loss(World& world) {
  for (const std::string_view error : {kServerLost, kListenerLost, "administrator command"sv})
    world.excuse(error);
}

}  // namespace

// Backend

void Backend::on_data(std::string_view bytes) {
  in_.append(bytes);
  wake();
}

bool Backend::has_request() const {
  const auto request = peek_message(in_.view());
  require(!request || request->valid(), "a server got a message of an impossible length");
  return request && request->whole();
}

bool Backend::can_work() const {
  return !closed() && !congested() && host.health == ModelHost::Health::Up && has_request();
}

void Backend::wake() {
  if (!can_work() || std::exchange(working_, true)) return;
  if (processors != nullptr) return processors->acquire([this] { work_on_core(); });
  world_.within(world_.one_in(world_.pace.slow_server_one_in) ? 8ms : 200us, [this] { work(); });
}

void Backend::work() {
  working_ = false;
  while (can_work()) {
    serve_request();
    if (world_.one_in(5)) break;
  }
  if (!has_request()) session_.set_cancelled(false);
  flush();
  wake();
}

void Backend::work_on_core() {
  working_ = can_work();
  if (!working_) return processors->release();
  const bool reads = in_.view().starts_with(frontend::kQuery);
  world_.after(reads ? processors->read_cost : 2us, [this] {
    if (can_work()) serve_request();
    flush();
    work_on_core();
  });
}

void Backend::serve_request() {
  constexpr std::size_t kSendBuffer = 800;
  const Message request = *peek_message(in_.view());
  if (request.type == frontend::kTerminate) return close();
  if (handle(request) || unsent_.size() > kSendBuffer) {
    out().append(unsent_.view());
    unsent_.clear();
  }
  in_.consume(request.size);
}

bool Backend::answer_about_room(std::string_view sql) {
  if (!sql.contains("superuser_reserved_connections")) return false;
  world_.count(Count::RoomQueries);
  const std::string connections = std::to_string(world_.between(1, kMaxConnections));
  Writer(unsent_, backend::kDataRow)
      .u16(5)
      .value(std::to_string(pid))
      .value(std::to_string(kMaxConnections))
      .value("3")
      .null()
      .value(connections);
  Writer(unsent_, backend::kCommandComplete).text("SELECT");
  return true;
}

// Returns whether PostgreSQL would now send what it has written.
bool Backend::handle(const Message& request) {
  const ModelSql& sql = session_.sql();
  session_.show_host({host.standby, host.commits, catalog_.version()});
  if (request.type == frontend::kQuery && sql.status() == 'I' &&
      (answer_position(request.body()) || answer_about_room(request.body()) ||
       catalog_.answer(request.body(), unsent_))) {
    session_.handle(*peek_message("Q\0\0\0\5\0"sv), unsent_);  // for what a Query does besides
    return true;
  }
  const std::string_view text = request.type == frontend::kQuery ? request.body() : "";
  if (std::exchange(has_head_start_, text.starts_with("COMMIT; BEGIN ISOLATION")))
    world_.count(text.starts_with("COMMIT WORK") ? Count::UndoneHeadStarts : Count::HeadStarts);
  return session_.handle(request, unsent_);
}

bool Backend::answer_position(std::string_view sql) {
  if (!sql.contains("_wal_")) return false;
  const std::string position =
      fmt::format("{:X}/{:X}", host.position() >> 32, host.position() & 0xffff'ffff);
  Writer(unsent_, backend::kDataRow)
      .u16(3)
      .value(host.standby == sql.contains("replay") ? position : "")
      .value(fmt::format("{:08X}", host.timeline))
      .value(std::to_string(host.commits));
  return true;
}

void Backend::notify(std::string_view channel, std::string_view payload) {
  if (closed() || !session_.sql().listens()) return;
  session_.notify(channel, payload, unsent_);
  if (!session_.is_idle()) return;
  out().append(unsent_.view());
  unsent_.clear();
  flush();
}

void Backend::kill() {
  if (closed()) return;
  world_.count(Count::ServersKilled);
  excuse_loss(world_);
  world_.note(name(), "is killed");
  if (world_.one_in(2)) return abort();
  write_error(out(), "FATAL", "57P01", "terminating connection due to administrator command");
  close();
}

// ModelCluster

ModelCluster::ModelCluster(World& world)
    : world_(world), hosts_(world.between(2, 3)), primary_(&hosts_[world.between(0, 1)]) {
  primary_->standby = false;
  for (std::size_t i = 0; i < hosts_.size(); ++i) hosts_[i].port = 5432 + i;
}

void ModelCluster::allow(const Limits& limits) {
  Limits& most = limits_ ? *limits_ : limits_.emplace(limits);
  for (const auto limit :
       {&Limits::pool, &Limits::database, &Limits::user, &Limits::host, &Limits::statements}) {
    most.*limit = most.*limit == 0 || limits.*limit == 0 ? 0 : std::max(most.*limit, limits.*limit);
  }
}

Backend& ModelCluster::connect(const ModelHost& host, std::string database, std::string user) {
  Backend& backend = backends_.emplace_back(world_, backends_.size() + 1, host, catalog_);
  backend.database = std::move(database);
  backend.user = std::move(user);
  if (processors_) backend.processors = &*processors_;
  world_.count(Count::Servers);
  world_.note(backend.name(), fmt::format("starts, for {}/{}", backend.database, backend.user));
  check_limits(backend);
  return backend;
}

void ModelCluster::check_limits(const Backend& added) const {
  Limits used;
  for (const Backend& each : backends_) {
    if (each.closed() || each.written_off || &each.host != &added.host) continue;
    ++used.host;
    used.database += each.database == added.database ? 1 : 0;
    used.user += each.user == added.user ? 1 : 0;
    used.pool += each.database == added.database && each.user == added.user &&
                         each.for_reads == added.for_reads
                     ? 1
                     : 0;
  }
  const Limits most = limits();
  const auto within = [&](int Limits::* limit) {
    return most.*limit == 0 || used.*limit <= most.*limit;
  };
  require(within(&Limits::pool), "a pool has more servers than its size allows");
  require(within(&Limits::database), "a database has more servers than max_db_connections");
  require(within(&Limits::user), "a user has more servers than max_user_connections");
  require(within(&Limits::host), "a host has more servers than max_connections_percent");
}

// After a failure the hosts no longer share one history.
void ModelCluster::notify() {
  if (has_failed_) return;
  const std::string payload = std::to_string(++notifications_);
  world_.note("the primary", "notifies " + payload);
  for (Backend& backend : backends_) backend.notify(kChannel, payload);
}

void ModelCluster::commit() {
  if (primary_->health != ModelHost::Health::Up) return;
  world_.note("the primary", fmt::format("commits {}", ++primary_->commits));
  for (ModelHost& host : hosts_) replay(host, primary_->commits);
}

void ModelCluster::replay(ModelHost& standby, int commits) {
  if (!standby.standby) return;
  world_.within(world_.one_in(8) ? 40ms : 2ms,
                [this, &standby, commits, timeline = primary_->timeline] {
                  if (standby.replay_paused) return replay(standby, commits);
                  if (standby.standby && standby.timeline == timeline)
                    standby.commits = std::max(standby.commits, commits);
                });
}

bool ModelCluster::has_lost_draw(std::string_view number) const {
  return std::ranges::any_of(backends_, [&](const Backend& each) {
    return (each.closed() || each.written_off) && each.sql().has_just_drawn(number);
  });
}

int ModelCluster::owed_commits() const {
  const auto seen = timelines_seen_.find(primary_->timeline);
  const bool is_known = primary_->timeline == 1 ||
                        (seen != timelines_seen_.end() && world_.now() > seen->second + 20ms);
  return is_known ? primary_->commits : 0;
}

void ModelCluster::pause_replay() {
  ModelHost& host = hosts_[world_.between(0, static_cast<int>(hosts_.size()) - 1)];
  host.replay_paused = true;
  world_.within(200ms, [&host] { host.replay_paused = false; });
}

int ModelCluster::open_backends() const {
  return static_cast<int>(
      std::ranges::count_if(backends_, [](const Backend& each) { return !each.closed(); }));
}

// The control thread needs a moment to act on what a check has shown.
void ModelCluster::check_not_fenced(const ModelHost& host) const {
  const auto newer = timelines_seen_.upper_bound(host.timeline);
  require(host.standby || newer == timelines_seen_.end() || world_.now() < newer->second + 20ms,
          "work went to an old primary after a newer one had been seen");
}

void ModelCluster::kill_a_backend() {
  const int count = static_cast<int>(backends_.size());
  if (count > 0) backends_[world_.between(std::max(count - 3, 0), count - 1)].kill();
}

void ModelCluster::fail_primary() {
  ModelHost& host = *primary_;
  if (host.health != ModelHost::Health::Up) return;
  const bool stops = world_.one_in(2);
  has_failed_ = true;
  excuse_loss(world_);
  world_.excuse("no longer the writer");
  world_.excuse("host_check_timeout");
  world_.note("the primary", stops ? "stops" : "is cut off");
  host.health = stops ? ModelHost::Health::Stopped : ModelHost::Health::Unreachable;
  for (Backend& backend : backends_) {
    if (stops && &backend.host == &host) backend.kill();
  }
  if (!world_.one_in(4)) world_.within(30ms, [this] { promote(); });
  world_.within(world_.one_in(2) ? 150ms : 500ms, [this, &host] { recover(host); });
}

void ModelCluster::promote() {
  const auto standby = std::ranges::find_if(hosts_, [](const ModelHost& host) {
    return host.standby && host.health == ModelHost::Health::Up;
  });
  if (standby == hosts_.end()) return;
  world_.note(fmt::format("host {}", standby - hosts_.begin()), "is promoted");
  world_.count(Count::Promotions);
  standby->standby = false;
  standby->timeline = primary_->timeline + 1;
  primary_ = &*standby;
  // Another standby follows it, unless it has replayed more, or is not told to.
  for (ModelHost& other : hosts_) {
    if (other.standby && other.commits <= primary_->commits && !world_.one_in(3))
      other.timeline = primary_->timeline;
  }
}

void ModelCluster::recover(ModelHost& host) {
  if (&host != primary_ && host.health == ModelHost::Health::Stopped && world_.one_in(2)) {
    host.standby = true;
    host.timeline = primary_->timeline;
    host.commits = primary_->commits;
  }
  world_.note(fmt::format("host {}", &host - hosts_.data()), "is back");
  host.health = ModelHost::Health::Up;
  for (Backend& backend : backends_) backend.wake();
}

}  // namespace cistern::simulator
