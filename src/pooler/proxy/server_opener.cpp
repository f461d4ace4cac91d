#include "pooler/proxy/server_opener.h"

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"

namespace cistern {
namespace {

// The pause between attempts while a server restarts.
constexpr Duration kRestartRetry = std::chrono::milliseconds(100);

bool is_outage(Fault fault) { return fault == Fault::Unreachable || fault == Fault::Restarting; }

// Whether a host is fit only by a check that began before `time`.
bool awaits_check(const HostList& list, Time time) {
  for (std::size_t i = 0; i < list.hosts.size(); ++i) {
    const bool fit = list.group.standing(i) == HostGroup::Standing::Fit;
    if (fit && list.hosts[i]->state.asked_at() < time) return list.watched();
  }
  return false;
}

// Once it is out of the pool, the dial's result is ignored.
TendedPool::Dial take_dial(std::optional<TendedPool::Dial>& dialing) {
  TendedPool::Dial dial = dialing ? std::move(*dialing) : TendedPool::Dial{};
  dialing.reset();
  if (dial.host) --dial.host->dials;
  return dial;
}

}  // namespace

void ServerOpener::grow(TendedPool& pool) {
  const bool may_dial =
      dials_allowed_ && !pool.dialing && !pool.paused && proxy_.now() >= pool.retry_at;
  const bool has_room = pool.quota.has_room(pool.replacements() + pool.room_for_listener());
  const Pool::Census census = pool.route->pool.census(may_dial && has_room);
  std::erase_if(pool.replication, [](auto& request) { return request.client.expired(); });
  if (!may_dial) return;
  const bool wanted = census.needs_server() || !pool.replication.empty();
  if (!wanted) rationing_.satisfied(pool);
  if (!wanted && pool.live() >= pool.minimum()) return;

  const auto index = choose_host(pool);
  if (!index) return refuse_if_unchecked(pool);
  Host& host = *pool.hosts->hosts[*index];
  if (pool.replication.empty()) {
    if (wanted ? may_add_for_waiters(pool, host, census) : rationing_.has_spare_room(pool, host))
      start_dial(pool, *index);
  } else if (!has_room) {
    rationing_.evict_for(pool, pool.quota, true);
  } else if (rationing_.make_room(pool, host, true)) {
    start_dial(pool, *index, std::move(pool.replication.front()));
    pool.replication.pop_front();
  }
}

void ServerOpener::grow_after_others(TendedPool& pool) {
  for (TendedPool* other : rationing_.starved()) grow(*other);
  grow(pool);
}

std::optional<std::size_t> ServerOpener::choose_host(TendedPool& pool) {
  const std::vector<HostUse> uses = pool.host_uses();
  if (pool.balances()) return least_used(uses);
  return next_in_turn(uses, pool.next_host,
                      pool.settings.load_balance_hosts == LoadBalanceHosts::RoundRobin);
}

bool ServerOpener::may_add_for_waiters(TendedPool& pool, Host& host, const Pool::Census& census) {
  const Time now = proxy_.now();
  const Duration patience = proxy_.runtime()->settings().reserve_pool_timeout;
  const bool overdue = now >= expiry(census.longest_wait, patience);
  // LISTEN must not shut a client out of a pool whose other servers are all held.
  const bool stalled = pool.quota.listeners > 0 && pool.quota.cap > 1 &&
                       pool.route->pool.stalls_listener(now - std::chrono::milliseconds(500));
  if (stalled) pool.unstalling_until = now + std::chrono::seconds(5);
  const int extra = pool.replacements() + pool.room_for_listener() + (stalled ? 1 : 0);
  if (!pool.quota.has_room(extra + (overdue ? pool.settings.reserve_pool_size : 0)) ||
      !rationing_.make_room(pool, host, pool.live() <= pool.kept()))
    return false;
  pool.recent_replacements(now);
  if (!pool.quota.has_room(extra)) {
    log_warning("{}/{} taking connection from reserve_pool", pool.route->database->name,
                pool.route->user->name);
  }
  return true;
}

// With no fit host, clients wait for one; but not if every host rejects the checks that would find
// it.
void ServerOpener::refuse_if_unchecked(TendedPool& pool) {
  const auto& hosts = pool.hosts->hosts;
  if (!std::ranges::all_of(hosts, [](const auto& host) { return host->state.rejects_checks(); }))
    return;
  const Refusal refusal{
      std::string(sqlstate::kConnectionFailure),
      "cannot log in to check the role of any host: " + hosts.front()->state.last_error()};
  if (pool.route->pool.census().waiting > 0) proxy_.refuse_waiters(pool.route, refusal);
  for (auto& request : std::exchange(pool.replication, {}))
    request.deliver(std::unexpected(refusal));
}

// One at a time, as PgBouncer does: a burst of clients is not a burst of logins, and a wrong
// password fails once.
void ServerOpener::start_dial(TendedPool& pool, std::size_t host_index,
                              std::optional<ReplicationRequest> request) {
  const Settings& settings = proxy_.runtime()->settings();
  const std::shared_ptr<Host>& host = pool.hosts->hosts[host_index];
  const bool has_budget =
      settings.max_connections_percent > 0 || settings.max_idle_connections_percent < 100;
  DialPlan plan{.runtime = proxy_.runtime(),
                .database = pool.database.value_or(DatabaseConfig{}),
                .user = pool.route->user->name,
                .learnt = pool.route->credentials(),
                .host = host->name,
                .port = host->port,
                .timeout = settings.server_connect_timeout,
                .replication = request ? request->parameters : Parameters{},
                .access_epoch = proxy_.directory().access_epoch(),
                .ask_max_connections = has_budget && !request,
                .quiet = pool.down_since != kNever};
  if (pool.hosts->group.wants_writer()) plan.address = host->checked_address;

  ++host->dials;
  pool.dialing = {++last_dial_,      pool.generation,  host,
                  host_index,        host->timeline(), Permit(pool.quotas(host.get())),
                  std::move(request)};
  pool.route->pool.set_yielding(false);
  proxy_.blocking().run(
      [this, route = pool.route, plan = std::move(plan), id = last_dial_]() mutable {
        auto result = dial(plan, proxy_.dial_tools());
        proxy_.control().post(
            [this, route = std::move(route), id, result = std::move(result)]() mutable {
              TendedPool& its = pools_.at(route.get());
              if (its.dialing && its.dialing->id == id) finish_dial(its, std::move(result));
            });
      });
}

void ServerOpener::finish_dial(TendedPool& pool, std::expected<OpenedServer, DialError> result) {
  pool.route->server_counts.add(result.has_value(), result && result->tls);
  TendedPool::Dial dial = take_dial(pool.dialing);
  if (result) {
    on_dialed(pool, std::move(dial), std::move(*result));
    return grow_after_others(pool);
  }
  dial.permit = {};
  const bool current = dial.generation == pool.generation && pool.hosts;
  if (current) pool.failed_hosts.insert(dial.host_index);
  if (!is_outage(result.error().fault)) {
    pool.rebalance_at = proxy_.now() + proxy_.runtime()->settings().server_login_retry;
  }
  if (!current || choose_host(pool)) {
    if (dial.request) pool.replication.push_front(std::move(*dial.request));
  } else {
    pool.failed_hosts.clear();
    dial.request ? dial.request->deliver(std::unexpected(result.error().refusal))
                 : on_round_failed(pool, result.error());
  }
  grow_after_others(pool);
}

void ServerOpener::on_dialed(TendedPool& pool, TendedPool::Dial dial, OpenedServer opened) {
  const bool rotate = pool.settings.load_balance_hosts == LoadBalanceHosts::RoundRobin;
  pool.next_host = dial.host_index + (rotate ? 1 : 0);
  pool.failed_hosts.clear();
  if (opened.max_connections > 0) dial.host->max_connections = opened.max_connections;
  Server& server =
      pool.own(std::make_unique<Server>(std::move(opened), pool.route, proxy_.next_id(),
                                        dial.request ? dial.request->kind : Replication::None),
               dial.host, std::move(dial.permit));
  rationing_.note_new_server(pool);
  if (const Time since = std::exchange(pool.down_since, kNever); since != kNever) {
    log_info("{} new connection to server, after an outage of {} ms", server.label(),
             elapsed(since, proxy_.now()) / std::chrono::milliseconds(1));
  }
  if (dial.request) return dial.request->deliver(&server);
  if (dial.generation != pool.generation) {
    server.close_reason = kConfigurationChanged;
  } else {
    if (proxy_.mode() != Proxy::Mode::WaitForServers) pool.route->set_failure(std::nullopt, {});
    pool.route->set_defaults(server.defaults);
    const auto has_other_defaults = [&](const auto& entry) {
      return entry.second.host == dial.host && entry.first->replication == Replication::None &&
             entry.first->defaults->fingerprint != server.defaults->fingerprint;
    };
    if (std::ranges::any_of(pool.servers, has_other_defaults))
      pool.route->outdate_servers(server.connected_at);
  }
  proxy_.return_server(server, proxy_.now(), nullptr);
}

// Every usable host has been tried.
void ServerOpener::on_round_failed(TendedPool& pool, const DialError& error) {
  const Duration pause = proxy_.runtime()->settings().server_login_retry;
  const bool was_quiet = pool.down_since != kNever;
  if (rides_out(pool, error)) {
    pool.retry_at = proxy_.now() + std::min(pause, kRestartRetry);
    return;
  }
  if (was_quiet) {
    log_warning("{}/{} server login failed: {}", pool.route->database->name, pool.route->user->name,
                error.text());
  }
  pool.retry_at = proxy_.now() + pause;
  const bool has_working_server = std::ranges::any_of(pool.servers, [](const auto& entry) {
    return entry.first->close_reason == nullptr && entry.first->replication == Replication::None;
  });
  if (has_working_server || pool.paused) return;
  const bool rejected = error.fault == Fault::Rejected;
  Refusal refusal = error.refusal;
  if (!rejected) {
    refusal.message = fmt::format(
        "server login has been failing, cached error: {} (server_login_retry)", refusal.message);
  }
  pool.route->set_failure(refusal, pool.retry_at);
  // Those already waiting for a server that is out of reach wait for the next attempt.
  if (rejected) proxy_.refuse_waiters(pool.route, refusal);
}

// A server that has worked and is now down is expected back. One that never has may be a mistake in
// the configuration, of which clients should hear at once.
bool ServerOpener::rides_out(TendedPool& pool, const DialError& error) {
  const bool watched = pool.hosts->watched();
  const bool has_worked =
      std::ranges::any_of(pool.hosts->hosts, [](const auto& host) { return host->has_worked; });
  const Time since = std::min(pool.down_since, proxy_.now());
  // A switchover may begin by making the writer read-only, which a login can see before a check.
  const bool may_be_switchover = error.fault == Fault::Other && awaits_check(*pool.hosts, since);
  if (!may_be_switchover && (!is_outage(error.fault) || !(watched || has_worked))) {
    pool.down_since = kNever;
    return false;
  }
  pool.down_since = since;
  return watched ||
         elapsed(pool.down_since, proxy_.now()) < proxy_.runtime()->settings().server_restart_wait;
}

void ServerOpener::start_afresh(TendedPool& pool) {
  pool.retry_at = {};
  pool.failed_hosts.clear();
  if (proxy_.mode() != Proxy::Mode::WaitForServers) pool.route->set_failure(std::nullopt, {});
}

void ServerOpener::abandon_unfit_dial(TendedPool& pool) {
  if (!pool.dialing) return;
  const Host& host = *pool.dialing->host;
  const auto index = pool.hosts ? pool.hosts->index_of(host) : std::nullopt;
  if (index && pool.hosts->group.standing(*index) == HostGroup::Standing::Fit &&
      !host.has_left(pool.dialing->timeline))
    return;
  TendedPool::Dial dial = take_dial(pool.dialing);
  if (dial.request) pool.replication.push_front(std::move(*dial.request));
}

}  // namespace cistern
