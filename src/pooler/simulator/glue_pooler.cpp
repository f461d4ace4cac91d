#include "pooler/simulator/glue_pooler.h"

#include <algorithm>

#include "pooler/catalog/test_support.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

std::vector<const HostState*> addresses_of(const std::vector<HostState>& hosts) {
  std::vector<const HostState*> addresses;
  addresses.reserve(hosts.size());
  for (const HostState& host : hosts) addresses.push_back(&host);
  return addresses;
}

// A server that has run a user's function is scrubbed, and code that reads lastval makes clients
// hold their servers.
std::shared_ptr<const Catalog> draw_catalog(World& world) {
  using namespace catalog_row;
  return catalog_of({built_in("nextval"),
                     built_in("lastval"),
                     built_in("set_config"),
                     built_in("current_setting"),
                     built_in("fail"),
                     table("data"),
                     {'r', "ids", '=', "S", "false"},
                     world.one_in(2) ? built_in("report") : function("report", "RETURN 1"),
                     function("unused", world.one_in(3) ? "RETURN lastval()" : "RETURN 1")});
}

}  // namespace

GluePooler::GluePooler(World& world, ModelCluster& cluster)
    : world_(world),
      cluster_(cluster),
      workers_(world.between(1, 3)),
      rules_{.mode = world.one_in(10) ? PoolMode::Session : PoolMode::Transaction,
             .tracking = true,
             .max_session_state = 1 << 20},
      wait_timeout_(world.one_in(5) ? 60ms : 0ms),
      pool_(workers_),
      hosts_(cluster.hosts().size()),
      group_(TargetSessionAttrs::ReadWrite, addresses_of(hosts_)) {
  knowledge_.set_whole(draw_catalog(world), 0, world.now());
  reload();
  for (std::size_t host = 0; host < hosts_.size(); ++host) check_host(host);
  tick();
}

GlueClient& GluePooler::accept(const SettingValues& startup) {
  GlueClient& client = clients_.emplace_back(world_, *this, clients_.size() + 1, startup);
  client.worker_index = world_.between(0, workers_ - 1);
  return client;
}

// Commands

void GluePooler::set_paused(bool paused) {
  world_.note("the pooler", paused ? "pauses" : "resumes");
  pool_rules_.paused = paused || stopping_;
  pool_.set_rules(pool_rules_);
  if (paused) close_idle([](GlueServer&) { return true; });
}

void GluePooler::reload() {
  quota_.cap = world_.between(1, 3);
  rules_.max_prepared_statements = world_.one_of({1, 2, 100});
  most_statements_ = std::max(most_statements_, rules_.max_prepared_statements);
  pool_rules_.round_robin = world_.one_in(2);
  pool_.set_rules(pool_rules_);
  world_.note("the pooler", fmt::format("has pool_size {} and max_prepared_statements {}",
                                        quota_.cap, rules_.max_prepared_statements));
  if (world_.one_in(2)) return;
  for (GlueServer& server : servers_) server.close_reason = "the configuration changed";
  close_idle([](GlueServer&) { return true; });
}

void GluePooler::shut_down() {
  stopping_ = true;
  set_paused(true);
}

// Lending

void GluePooler::borrow(GlueClient& client, Pool::Wish wish) {
  while (true) {
    const Pool::Checkout checkout =
        pool_.checkout(client, wish, world_.now(), client.picks != nullptr);
    if (checkout.ask_for_more) world_.within(500us, [this] { grow(); });
    if (checkout.server == nullptr) return world_.count(Count::Waits);
    require(!pool_rules_.paused, "a paused pool lent a server");
    auto& server = static_cast<GlueServer&>(*checkout.server);
    // A server's end may come too late to be noticed.
    if (!server.has_news() || world_.one_in(4)) return client.on_server(server);
    server.hang_up();
  }
}

void GluePooler::release(GlueServer& server, int worker) {
  Waiter* next = pool_.pass_on(server, worker, world_.now());
  if (next == nullptr) return world_.within(300us, [this, &server] { give_back(server); });
  require(!pool_rules_.paused, "a paused pool lent a server");
  require(server.close_reason == nullptr, "a retired server was lent");
  require(next->worker_index == worker, "a worker was given another's client");
  static_cast<GlueClient*>(next)->on_server(server);
}

void GluePooler::give_back(GlueServer& server) {
  const Pool::Return next = pool_.give_back(server, world_.now());
  if (next.to == Pool::Return::To::Close) return server.hang_up();
  require(!pool_rules_.paused, "a paused pool kept a server");
  require(server.close_reason == nullptr, "a retired server was kept");
  if (next.to == Pool::Return::To::Idle) return;
  world_.within(300us, [this, &server, worker = next.worker] {
    Waiter* waiter = pool_.claim(worker);
    waiter != nullptr ? static_cast<GlueClient*>(waiter)->on_server(server) : give_back(server);
  });
}

// Opening and closing

void GluePooler::tick() {
  if (stopping_) return;
  world_.after(20ms, [this] { tick(); });
  knowledge_.confirm(knowledge_.latest()->epoch, world_.now());
  for (GlueClient& client : clients_) client.tick();
  const Pool::Census census = pool_.census();
  require(census.idle == 0 || std::ranges::none_of(clients_, &GlueClient::waits_for_any_server),
          "a client waits while a server is idle");
  // One for whom no server will do has one closed, to make room for a new one.
  const bool makes_room = census.longest_pick != kNever && !quota_.has_room();
  int excess = std::max(quota_.excess(), makes_room ? 1 : 0);
  close_idle([&](GlueServer& server) { return server.has_news() || excess-- > 0; });
  pool_.set_yielding(excess > 0);
  grow();
}

void GluePooler::grow() {
  const bool may_dial = !dialing_ && !pool_rules_.paused && quota_.has_room();
  if (!pool_.census(may_dial).needs_server() || !may_dial || !group_.any_fit()) return;
  require(cluster_.open_backends() < quota_.cap, "a server was opened beyond pool_size");
  std::size_t host = 0;
  while (group_.standing(host) != HostGroup::Standing::Fit) ++host;
  dialing_.emplace(Permit::Quotas{&quota_});
  world_.within(3ms, [this, host] {
    Permit permit = *std::exchange(dialing_, std::nullopt);
    const ModelHost& model = cluster_.hosts()[host];
    if (model.health != ModelHost::Health::Up || model.standby ||
        group_.standing(host) != HostGroup::Standing::Fit) {
      return;
    }
    give_back(servers_.emplace_back(world_, *this, servers_.size() + 1, cluster_.connect(host),
                                    host, std::move(permit)));
    grow();
  });
}

void GluePooler::close_idle(const std::function<bool(GlueServer&)>& unwanted) {
  const auto reason = [&](PooledServer& server) {
    return unwanted(static_cast<GlueServer&>(server)) ? "unwanted" : nullptr;
  };
  for (PooledServer* server : pool_.remove_idle(reason))
    static_cast<GlueServer*>(server)->hang_up();
}

// Failover

// An answer tells of the moment when it was asked for, and may be overtaken by another host's.
void GluePooler::check_host(std::size_t host) {
  if (stopping_) return;
  world_.within(4ms, [this, host, seen = cluster_.hosts()[host], asked = world_.now()] {
    if (seen.health == ModelHost::Health::Up) {
      hosts_[host].observe({.standby = seen.standby, .system = 1, .timeline = seen.timeline}, asked,
                           world_.now());
      newest_timeline_ = std::max(newest_timeline_, seen.timeline);
    } else {
      const bool silent = seen.health == ModelHost::Health::Unreachable;
      hosts_[host].fail(silent ? Fault::Unreachable : Fault::Restarting, "", world_.now(), 60ms);
    }
    if (group_.update({})) leave_unfit_hosts();
    world_.after(25ms, [this, host] { check_host(host); });
  });
}

void GluePooler::leave_unfit_hosts() {
  using enum HostGroup::Standing;
  int writers = 0;
  for (std::size_t host = 0; host < hosts_.size(); ++host) writers += group_.standing(host) == Fit;
  require(writers <= 1, "two hosts are the writer");
  for (GlueServer& server : servers_) {
    const HostGroup::Standing standing = group_.standing(server.host);
    if (!server.counted() || standing == Fit || standing == Undecided) continue;
    server.close_reason = "the host is not the writer";
    if (standing == Deposed || standing == Lost) server.cut_off();
  }
  close_idle([](GlueServer& server) { return server.close_reason != nullptr; });
  grow();
}

// Assertions

void GluePooler::check_may_work(const Backend& backend) const {
  require(backend.closed() || (!backend.host.standby && backend.host.timeline >= newest_timeline_),
          "work went to an old primary after a newer one had been seen");
}

bool GluePooler::all_clients_finished() const {
  return std::ranges::all_of(clients_, &GlueClient::finished);
}

void GluePooler::check_nothing_is_left() {
  const Pool::Census census = pool_.census();
  require(census.idle == 0 && census.waiting == 0 && census.tended == 0, "the pool is not empty");
  for (int worker = 0; worker < workers_; ++worker) {
    require(pool_.claim(worker) == nullptr, "a waiter was left with a promise");
  }
  require(quota_.used == 0 && quota_.closing == 0, "a permit has leaked");
  require(cluster_.open_backends() == 0, "a server connection has leaked");
}

}  // namespace cistern::simulator
