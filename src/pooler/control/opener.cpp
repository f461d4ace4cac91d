#include "pooler/control/opener.h"

#include <algorithm>

#include "pooler/control/standby_routes.h"
#include "pooler/log/log.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Whether a host is fit only by a check that began before `time`.
bool awaits_check(const HostList& list, Time time) {
  for (std::size_t i = 0; i < list.hosts.size(); ++i) {
    const bool fit = list.group.fitness(i) == HostGroup::Fitness::Fit;
    if (fit && list.hosts[i]->state.asked_at() < time) return list.watched();
  }
  return false;
}

}  // namespace

PoolFacts Opener::facts_of(ManagedPool& pool) {
  State& state = state_of(pool);
  const Route& route = *pool.route();
  const PoolSettings& settings = pool.settings();
  std::erase_if(state.replication, [](const auto& request) { return request.client.expired(); });
  PoolFacts facts{
      .own = pool.quota(),
      .database = *route.database->servers,
      .user = *route.user->servers,
      .minimum = pool.minimum(),
      .reserve = settings.reserve_pool_size,
      .reserve_timeout = config_->settings.reserve_pool_timeout,
      .pinned = route.pool.pinned(),
      .max_pinned = settings.max_pinned_servers,
      .listener_stalled = pool.quota().listeners > 0 &&
                          pool.pool().stalls_listener(loop_.now() - std::chrono::milliseconds(500)),
      .wants_replication = !state.replication.empty(),
      .can_dial = dials_allowed_ && !state.dial && !pool.paused() && loop_.now() >= state.retry_at,
      .balances = pool.balances(),
      .round_robin = settings.load_balance_hosts == LoadBalanceHosts::RoundRobin,
      .next_host = state.next_host,
  };
  facts.census = pool.pool().census(facts.can_dial && facts.has_room());
  if (facts.balances || facts.wants_server() || facts.live() < facts.minimum)
    add_hosts(facts, pool, state);
  return facts;
}

void Opener::add_hosts(PoolFacts& facts, const ManagedPool& pool, const State& state) const {
  if (!pool.hosts()) return;
  for (const auto& host : pool.hosts()->hosts) {
    const std::size_t index = facts.hosts.size();
    const auto counts = [&](const auto& each) {
      return each.second.host == host && each.second.server->close_reason == nullptr;
    };
    const Quota& budget = limits_.budget_of(*host);
    const HostUse use{
        .usable = pool.may_use(index) && !state.failed_hosts.contains(index),
        .has_room = budget.has_room(),
        .servers =
            facts.balances ? static_cast<int>(std::ranges::count_if(pool.servers(), counts)) : 0,
        .busy = host->busy.load(std::memory_order_relaxed)};
    facts.hosts.push_back({use, budget, limits_.is_learning_budget(*host)});
  }
}

int Opener::recent_replacements(State& state, int present) const {
  if (present >= state.peak_replacements ||
      loop_.now() - state.peak_at >= std::chrono::seconds(1)) {
    state.peak_replacements = present;
    state.peak_at = loop_.now();
  }
  return state.peak_replacements;
}

ShrinkRules Opener::shrink_rules_of(ManagedPool& pool) {
  State& state = state_of(pool);
  const int replacements = std::min(pool.pool().pinned(), pool.settings().max_pinned_servers);
  return {.lifetime = pool.settings().server_lifetime,
          .idle_timeout = config_->settings.server_idle_timeout,
          .allowance = recent_replacements(state, replacements) +
                       (loop_.now() < state.unstalling_until ? 1 : 0),
          .may_rebalance = dials_allowed_ && !state.dial && loop_.now() >= state.rebalance_at};
}

bool Opener::is_dialling(const Route& route) const {
  const auto found = states_.find(route.id);
  return (found != states_.end() && found->second.dial) ||
         std::ranges::any_of(*route.standby_routes,
                             [this](auto& each) { return is_dialling(*each.second); });
}

void Opener::grow(ManagedPool& pool) {
  using enum Growth::Step;
  State& state = state_of(pool);
  const bool is_away =
      state.down_since != kNever || !pool.hosts() || !pool.hosts()->group.any_fit();
  pool.pool().set_outage(pool.paused() || is_away, loop_.now());
  lenders_.serve_waiters(*pool.route(), loop_.now());
  const PoolFacts facts = facts_of(pool);
  const Growth growth = plan_growth(facts, loop_.now());
  if (growth.unstalls_listener) state.unstalling_until = loop_.now() + std::chrono::seconds(5);
  growth.step == MakeRoom ? limits_.make_room(pool, growth) : limits_.satisfy(pool);
  if (growth.step == NoHost) refuse_if_unchecked(pool);
  if (growth.step == MakeRoom && !pool.route()->standby.empty())
    pass_over_if_shut_out(pool, growth);
  if (growth.step == Open) {
    recent_replacements(state, facts.replacements());
    start_dial(pool, growth);
  }

  const bool wants_nothing =
      facts.census.waiting == 0 && !facts.wants_replication && pool.settings().min_pool_size == 0;
  pool.set_dormant(facts.own.used == 0 && facts.can_dial && pool.route()->standby.empty() &&
                   (growth.step == MakeRoom || wants_nothing));

  constexpr auto kUnsuitable = Pool::Reclaim::Unsuitable;
  pool.pool().set_reclaim(kUnsuitable, growth.replace == Growth::Replace::BusyServer);
  if (growth.replace != Growth::Replace::IdleServer) return;
  if (const auto idle = pool.idle_servers(); !idle.empty()) {
    const Closing closing{idle.front().id, Pool::reason_for(kUnsuitable)};
    closer_.close_idle(pool, {&closing, 1});
  }
}

void Opener::grow_after_others(ManagedPool& pool) {
  limits_.offer_room(pool, [this](ManagedPool& other) { grow(other); });
  grow(pool);
}

void Opener::request_replication(ManagedPool& pool, ReplicationRequest request) {
  state_of(pool).replication.push_back(std::move(request));
  grow(pool);
}

// A standby that can get no server is left out for a while, so that no read waits for it.
void Opener::pass_over_if_shut_out(ManagedPool& pool, const Growth& growth) {
  const Quota* full = SharedLimits::quota_in_the_way(pool, growth);
  if (pool.live() > 0 || full == nullptr || full->closing > 0) return;
  const Refusal refusal = no_more_connections("a limit leaves no room for this standby");
  pool.route()->set_failure(refusal, loop_.now() + std::chrono::seconds(1));
  lenders_.refuse_waiters(pool.route(), refusal);
}

// With no fit host, clients wait for one; but not if every host rejects the checks that would find
// it.
void Opener::refuse_if_unchecked(ManagedPool& pool) {
  const auto& hosts = pool.hosts()->hosts;
  if (!std::ranges::all_of(hosts, [](const auto& host) { return host->state.rejects_checks(); }))
    return;
  const Refusal refusal{
      std::string(sqlstate::kConnectionFailure),
      "cannot log in to check the role of any host: " + hosts.front()->state.last_error()};
  if (pool.pool().census().waiting > 0) lenders_.refuse_waiters(pool.route(), refusal);
  for (auto& request : std::exchange(state_of(pool).replication, {}))
    request.deliver(nullptr, refusal);
}

// One at a time, as PgBouncer does: a burst of clients is not a burst of logins, and a wrong
// password fails once.
void Opener::start_dial(ManagedPool& pool, const Growth& growth) {
  State& state = state_of(pool);
  const Route& route = *pool.route();
  const Settings& settings = config_->settings;
  const std::shared_ptr<Host>& host = pool.hosts()->hosts[growth.host];
  CHECK(!state.dial && route.database->servers->has_room() && route.user->servers->has_room() &&
        host->budget.has_room());
  if (growth.uses_reserve)
    log_warning("{}/{} taking connection from reserve_pool", route.database->name,
                route.user->name);
  // Or the new server would be closed before it had served anyone.
  pool.pool().set_reclaim(Pool::Reclaim::Rebalance, false);
  pool.pool().set_reclaim(Pool::Reclaim::ForOtherPool, false);

  ++host->dials;
  Dial& dial = state.dial.emplace(
      Dial{ids_.next(), host, growth.host, host->timeline(), Permit(pool.quotas(host.get()))});
  if (growth.for_replication) {
    dial.request = std::move(state.replication.front());
    state.replication.pop_front();
  }
  const bool has_budget = pool.settings().auto_size || settings.max_connections_percent > 0 ||
                          settings.max_idle_connections_percent < 100;
  DialPlan plan{.id = dial.id,
                .config = config_,
                .database = pool.database().value_or(DatabaseConfig{}),
                .user = route.user->name,
                .learnt = route.credentials(),
                .host = host->name,
                .port = host->port,
                .timeout = settings.server_connect_timeout,
                .replication = dial.request ? dial.request->parameters : Parameters{},
                .access_epoch = directory_.access_epoch(),
                .ask_max_connections = has_budget && !dial.request,
                .quiet = state.down_since != kNever,
                .abandoned = dial.abandon.get_token()};
  if (pool.hosts()->group.wants_writer() || !route.standby.empty())
    plan.address = host->checked_address;

  // A pool lasts while it is dialling, but may be gone by the end of a dial that it has abandoned.
  auto done = [this, &pool, route_id = route.id, id = dial.id](DialResult result) {
    const auto found = states_.find(route_id);
    if (found != states_.end() && found->second.dial && found->second.dial->id == id)
      return end_dial(pool, std::move(result));
    if (result) environment_.close(std::move(result->fd));
  };
  environment_.dial(std::move(plan), loop_.callback(done));
}

void Opener::end_dial(ManagedPool& pool, DialResult result) {
  Route& route = *pool.route();
  if (result && !route.standby.empty()) {
    if (const auto matched = match_to_writer(result->identity, route); !matched) {
      environment_.close(std::move(result->fd));
      result = std::unexpected(matched.error());
    }
  }
  route.server_counts->add(result.has_value(), result && result->tls);
  Dial dial = take_dial(state_of(pool));
  result ? on_dialled(pool, std::move(dial), std::move(*result))
         : on_dial_failed(pool, std::move(dial), result.error());
  grow_after_others(pool);
}

Opener::Dial Opener::take_dial(State& state) {
  Dial dial = std::exchange(state.dial, std::nullopt).value_or(Dial{});
  --dial.host->dials;
  return dial;
}

void Opener::on_dialled(ManagedPool& pool, Dial dial, OpenedServer opened) {
  State& state = state_of(pool);
  Route& route = *pool.route();
  state.next_host = dial.host_index +
                    (pool.settings().load_balance_hosts == LoadBalanceHosts::RoundRobin ? 1 : 0);
  state.failed_hosts.clear();
  if (opened.max_connections > 0) dial.host->max_connections = opened.max_connections;
  auto made = std::make_unique<Server>(std::move(opened.identity), pool.route(),
                                       dial.request ? dial.request->kind : Replication::None);
  made->put_socket({std::move(opened.fd), std::move(opened.tls)});
  Server& server =
      pool.own(std::move(made), dial.host, dial.host->timeline(), std::move(dial.permit));
  limits_.note_holder(pool);
  if (const Time since = std::exchange(state.down_since, kNever); since != kNever) {
    log_info("{} new connection to server, after an outage of {} ms", server.label(),
             elapsed(since, loop_.now()) / std::chrono::milliseconds(1));
  }
  if (dial.request) return dial.request->deliver(&server, {});

  if (dial.outdated) {
    server.close_reason = kConfigurationChanged;
  } else {
    const auto& defaults = server.identity.defaults;
    route.clear_failure();
    route.set_defaults(defaults);
    const auto has_other_defaults = [&](const auto& each) {
      const Server& other = *each.second.server;
      return each.second.host == dial.host && other.replication == Replication::None &&
             !route.is_outdated(other.identity.connected_at) &&
             other.identity.defaults->fingerprint != defaults->fingerprint;
    };
    if (std::ranges::any_of(pool.servers(), has_other_defaults))
      route.outdate_servers(server.identity.connected_at);
  }
  lenders_.return_server(server, loop_.now());
}

void Opener::on_dial_failed(ManagedPool& pool, Dial dial, const DialError& error) {
  State& state = state_of(pool);
  dial.permit = {};
  const bool current = !dial.outdated && pool.hosts();
  if (current) state.failed_hosts.insert(dial.host_index);
  if (error.fault != Fault::Unreachable && error.fault != Fault::Restarting) {
    state.rebalance_at = loop_.now() + config_->settings.server_login_retry;
  }
  PoolFacts facts;
  add_hosts(facts, pool, state);
  if (!current || choose_host(facts)) {
    if (dial.request) state.replication.push_front(std::move(*dial.request));
    return;
  }
  state.failed_hosts.clear();
  dial.request ? dial.request->deliver(nullptr, error.refusal) : on_round_failed(pool, error);
}

void Opener::on_round_failed(ManagedPool& pool, const DialError& error) {
  State& state = state_of(pool);
  Route& route = *pool.route();
  const HostList& list = *pool.hosts();
  const auto works = [](const auto& each) {
    return each.second.server->close_reason == nullptr &&
           each.second.server->replication == Replication::None;
  };
  const FailedRound round{
      .fault = error.fault,
      .down_since = state.down_since,
      .watched = list.watched(),
      .awaits_check = awaits_check(list, std::min(state.down_since, loop_.now())),
      .has_worked = std::ranges::any_of(list.hosts, &Host::has_worked),
      .can_serve = pool.paused() || std::ranges::any_of(pool.servers(), works),
      .login_retry = config_->settings.server_login_retry,
      .restart_wait = config_->settings.server_restart_wait};
  const Recovery recovery = plan_recovery(round, loop_.now());
  state.retry_at = recovery.retry_at;
  state.down_since = recovery.down_since;
  // That dial was a quiet one.
  if (!recovery.rides_out && round.down_since != kNever) {
    log_warning("{}/{} server login failed: {}", route.database->name, route.user->name,
                error.text());
  }
  if (!recovery.refuses_newcomers) return;

  Refusal refusal = error.refusal;
  if (error.fault != Fault::Rejected) {
    refusal.message = fmt::format(
        "server login has been failing, cached error: {} (server_login_retry)", refusal.message);
  }
  route.set_failure(refusal, recovery.retry_at);
  if (recovery.refuses_waiters) lenders_.refuse_waiters(pool.route(), refusal);
}

void Opener::start_afresh(ManagedPool& pool) {
  State& state = state_of(pool);
  state.retry_at = {};
  state.failed_hosts.clear();
  pool.route()->clear_failure();
}

void Opener::outdate_dial(ManagedPool& pool) {
  State& state = state_of(pool);
  if (state.dial) state.dial->outdated = true;
  state.down_since = kNever;
}

void Opener::abandon_unfit_dial(ManagedPool& pool) {
  State& state = state_of(pool);
  if (!state.dial) return;
  const Host& host = *state.dial->host;
  const auto index = pool.hosts() ? pool.hosts()->index_of(host) : std::nullopt;
  if (index && pool.hosts()->group.fitness(*index) == HostGroup::Fitness::Fit &&
      !host.has_left(state.dial->timeline))
    return;
  Dial dial = take_dial(state);
  dial.abandon.request_stop();
  if (dial.request) state.replication.push_front(std::move(*dial.request));
}

}  // namespace cistern
