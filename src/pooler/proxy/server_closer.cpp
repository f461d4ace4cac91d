#include "pooler/proxy/server_closer.h"

#include "pooler/log/log.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// How long a server that runs nothing, or whose host takes no cancel request, has to close its end.
constexpr Duration kGoodbyeLimit = std::chrono::seconds(2);

// Discards what arrives until `deadline`, and returns whether the connection has ended.
bool ends_by(BlockingSocket& socket, Time deadline) {
  socket.set_deadline(deadline);
  while (Clock::now() < deadline) {
    Buffer discarded;
    if (const auto received = socket.receive(discarded); !received) {
      return received.error().kind != SocketError::Kind::Timeout;
    }
  }
  return false;
}

// The permit is held until the server has closed its end, so that it never sees one too many.
void hang_up(Server& server, const Runtime& runtime) {
  using namespace std::literals;
  const bool running = server.needs_cancel() && server.cut_reason == nullptr;
  const auto cancel = [&] {
    return running && send_cancel(server.endpoint, server.cancel_key, runtime, server.uses_tls());
  };
  cancel();
  const bool can_say_goodbye = server.backlog() == 0 && server.link().requests().streaming() == 0;
  std::unique_ptr<TlsSession> tls(static_cast<TlsSession*>(server.take_cipher().release()));
  Time give_up_at = Clock::now() + kGoodbyeLimit;
  BlockingSocket socket(server.take_fd(), std::move(tls), give_up_at);
  Buffer goodbye;
  write_empty(goodbye, frontend::kTerminate);
  if (can_say_goodbye) std::ignore = socket.send(goodbye.view());
  shutdown(socket.fd(), SHUT_WR);
  // A cancel ends one statement at most. More may follow it, or it may have been caught.
  for (Duration pause = 20ms; !ends_by(socket, Clock::now() + pause);
       pause = std::min<Duration>(pause + pause / 8, 1s)) {
    if (cancel()) give_up_at = Clock::now() + kGoodbyeLimit;
    if (Clock::now() >= give_up_at) return;
  }
}

// Whichever thread holds the server finds its socket closed. Without lingering, the kernel drops
// what is still unsent, instead of delivering it when a partition heals.
void cut_off(Server& server, const char* reason) {
  if (server.cut_reason.exchange(reason) != nullptr) return;
  const linger none{.l_onoff = 1, .l_linger = 0};
  setsockopt(server.fd(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
  shutdown(server.fd(), SHUT_RDWR);
}

struct Verdict {
  const char* reason = nullptr;
  bool cut = false;
};

Verdict verdict_on(const HostList& list, const TendedPool::Owned& owned) {
  constexpr Verdict kFailover{"the server is no longer the writer (failover)", true};
  const auto index = list.index_of(*owned.host);
  if (!index) return {};
  switch (list.group.standing(*index)) {
    case HostGroup::Standing::Fit:
      return list.group.wants_writer() && owned.host->has_left(owned.timeline) ? kFailover
                                                                               : Verdict{};
    case HostGroup::Standing::Undecided: return {};
    case HostGroup::Standing::Unfit:
      // Closing a listener costs its clients their connections, and a check may fail by itself. If
      // the host is really down, the listener finds out.
      if (owned.server->listens && !owned.host->state.up()) return {};
      return {"the host is down or has changed its role"};
    case HostGroup::Standing::Lagging: return {"the host is behind max_replica_lag"};
    case HostGroup::Standing::Deposed: return kFailover;
    case HostGroup::Standing::Lost:
      return {"the server has stopped answering (host_check_timeout)", true};
  }
  return {};
}

}  // namespace

void ServerCloser::close(TendedPool& pool, Server& server) {
  TendedPool::Owned& owned = pool.servers.at(&server);
  owned.closing = true;
  // A query may be slow to stop, so nobody is to wait for its place.
  if (!server.needs_cancel()) owned.permit.begin_closing();
  server.count_as_busy(-1);
  if (proxy_.runtime()->settings().log_disconnections) {
    log_info("{} closing because: {} (age={}s)", server.label(), server.close_reason.load(),
             elapsed(server.connected_at, proxy_.now()) / std::chrono::seconds(1));
  }
  proxy_.blocking().run([this, &pool, &server, runtime = proxy_.runtime()] {
    hang_up(server, *runtime);
    proxy_.control().post([this, &pool, &server] {
      pool.servers.erase(&server);
      on_room_(pool);
    });
  });
}

void ServerCloser::close_idle(TendedPool& pool, const Reason& reason) {
  const auto removed = pool.route->pool.remove_idle(
      [&](PooledServer& server) { return reason(static_cast<Server&>(server)); });
  for (PooledServer* server : removed) close(pool, static_cast<Server&>(*server));
}

void ServerCloser::retire(TendedPool& pool, const Reason& reason) {
  bool any = false;
  for (auto& [server, owned] : pool.servers) {
    const char* none = nullptr;
    if (const char* why = reason(*owned.server))
      any |= owned.server->close_reason.compare_exchange_strong(none, why);
  }
  if (!any) return;
  close_idle(pool, [](Server& server) { return server.close_reason.load(); });
  proxy_.prompt_borrowers(pool.route, false);
}

void ServerCloser::expire_idle(TendedPool& pool, bool look_at_sockets) {
  const Time now = proxy_.now();
  const Duration idle_timeout = proxy_.runtime()->settings().server_idle_timeout;
  const Route& route = *pool.route;
  int spare = pool.live() - pool.minimum();
  const int extra = pool.settings.reserve_pool_size + pool.recent_replacements(now) +
                    pool.room_for_listener() + (now < pool.unstalling_until ? 1 : 0);
  int excess = std::max(
      {pool.quota.excess(extra), route.database->servers.excess(), route.user->servers.excess()});
  close_idle(pool, [&](Server& server) -> const char* {
    if (excess-- > 0) return "too many servers in the pool";
    if (look_at_sockets && server.has_news()) return "server conn crashed?";
    if (now >= expiry(server.connected_at, pool.settings.server_lifetime)) {
      return "server lifetime over";
    }
    return now >= expiry(server.idle_since, idle_timeout) && spare-- > 0 ? "server idle timeout"
                                                                         : nullptr;
  });
  // A pool that is never idle shrinks as its servers come back.
  if (excess > 0) pool.route->pool.set_yielding(true);
}

void ServerCloser::leave_unfit_hosts(TendedPool& pool) {
  if (!pool.hosts) return;
  retire(pool,
         [&](Server& server) { return verdict_on(*pool.hosts, pool.servers.at(&server)).reason; });
  for (auto& [server, owned] : pool.servers) {
    if (owned.timeline == 0) owned.timeline = owned.host->timeline();
    const Verdict verdict = verdict_on(*pool.hosts, owned);
    if (!verdict.cut) continue;
    if (owned.closing) {
      owned.permit = {};  // its goodbye may take seconds, and the next host must not wait for that
    } else {
      cut_off(*owned.server, verdict.reason);
    }
  }
}

void ServerCloser::replace_unsuitable(TendedPool& pool) {
  // One of the busy servers may well be of the right kind.
  constexpr auto kWorthWaiting = std::chrono::milliseconds(20);
  if (pool.dialing || pool.paused || pool.quota.closing > 0 || proxy_.now() < pool.retry_at) return;
  const Pool::Census census = pool.route->pool.census();
  if (census.longest_pick == kNever) return;
  bool found = false;
  close_idle(pool, [&](Server&) {
    return std::exchange(found, true) ? nullptr : "a client needs a server without its residue";
  });
  if (!found && proxy_.now() >= census.longest_pick + kWorthWaiting)
    pool.route->pool.set_yielding(true);
}

void ServerCloser::rebalance(TendedPool& pool) {
  if (!pool.balances() || pool.dialing || pool.quota.closing > 0 ||
      proxy_.now() < pool.rebalance_at)
    return;
  const auto index = overused(pool.host_uses());
  if (!index) return;
  bool found = false;
  close_idle(pool, [&](Server& server) -> const char* {
    if (pool.servers.at(&server).host != pool.hosts->hosts[*index]) return nullptr;
    return std::exchange(found, true) ? nullptr : "rebalancing readers";
  });
  if (!found && pool.route->pool.census().needs_server()) pool.route->pool.set_yielding(true);
}

}  // namespace cistern
