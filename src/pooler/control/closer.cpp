#include "pooler/control/closer.h"

#include <algorithm>

#include "pooler/log/log.h"

namespace cistern {
namespace {

struct HostVerdict {
  const char* reason = nullptr;
  bool cut = false;
};

HostVerdict verdict_on(const HostList& list, const ManagedPool::Entry& entry) {
  using enum HostGroup::Fitness;
  constexpr HostVerdict kFailover{"the server is no longer the writer (failover)", true};
  const auto index = list.index_of(*entry.host);
  if (!index) return {};
  switch (list.group.fitness(*index)) {
    case Fit:
      return list.group.wants_writer() && entry.host->has_left(entry.timeline) ? kFailover
                                                                               : HostVerdict{};
    case Undecided: return {};
    case Unfit:
      // Closing a listener costs its clients their connections, and a check may fail by itself. If
      // the host is really down, the listener finds out.
      if (entry.server->listens && !entry.host->state.up()) return {};
      return {"the host is down or has changed its role"};
    case Lagging: return {"the host is behind max_replica_lag"};
    case Deposed: return kFailover;
    case Lost: return {"the server has stopped answering (host_check_timeout)", true};
  }
  return {};
}

// Nothing for a host that the database no longer lists: the login may be meant for another.
std::optional<DialPlan> plan_inquiry(const ManagedPool& pool, const ManagedPool::Entry& entry,
                                     const ConfigPtr& config) {
  if (!pool.database() || !pool.hosts() || !pool.hosts()->index_of(*entry.host))
    return std::nullopt;
  DatabaseConfig database = *pool.database();
  database.connect_query.clear();
  database.target_session_attrs.reset();
  database.application_name = "cistern host check";
  return DialPlan{.id = entry.server->id,
                  .config = config,
                  .database = std::move(database),
                  .user = pool.route()->user->name,
                  .learnt = pool.route()->credentials(),
                  .host = entry.host->name,
                  .port = entry.host->port,
                  .address = entry.server->identity.endpoint.address,
                  .timeout = config->settings.server_connect_timeout,
                  .host_check = true,
                  .quiet = true};
}

}  // namespace

void Closer::close(ManagedPool& pool, Server& server) {
  ManagedPool::Entry& entry = pool.servers().at(server.id);
  CHECK(!entry.closing && server.close_reason != nullptr);
  entry.closing = true;
  server.count_as_busy(-1);
  Loop& loop = environment_.control_loop();
  if (config_->settings.log_disconnections) {
    log_info("{} closing because: {} (age={}s)", server.label(), server.close_reason.load(),
             elapsed(server.identity.connected_at, loop.now()) / std::chrono::seconds(1));
  }
  Departure departure = server.depart();
  departure.label = server.label();
  if (departure.cancels) departure.inquiry = plan_inquiry(pool, entry, config_);
  // A query may be slow to stop, so nobody is to wait for its place.
  if (!departure.cancels) entry.permit.begin_closing();
  // A pool lasts while it owns a server.
  environment_.hang_up(std::move(departure), config_, loop.callback([this, &pool, id = server.id] {
    pool.disown(id);
    on_closed_(pool, id);
  }));
}

void Closer::close_idle_for(ManagedPool& pool,
                            const std::function<const char*(const PooledServer&)>& reason) {
  const auto removed = pool.pool().remove_idle([&](PooledServer& server) {
    const char* why = reason(server);
    if (why != nullptr) server.close_reason = why;
    return why != nullptr;
  });
  for (PooledServer* server : removed) close(pool, static_cast<Server&>(*server));
}

void Closer::close_idle(ManagedPool& pool, std::span<const Closing> plan) {
  if (plan.empty()) return;
  close_idle_for(pool, [&](const PooledServer& server) {
    const auto found = std::ranges::find(plan, server.id, &Closing::server);
    return found != plan.end() ? found->reason : nullptr;
  });
}

void Closer::close_all_idle(ManagedPool& pool, const char* reason) {
  close_idle_for(pool, [&](const PooledServer&) { return reason; });
}

void Closer::retire(ManagedPool& pool,
                    const std::function<const char*(const ManagedPool::Entry&)>& reason) {
  bool any = false;
  for (auto& [id, entry] : pool.servers()) {
    const char* none = nullptr;
    if (const char* why = reason(entry))
      any |= entry.server->close_reason.compare_exchange_strong(none, why);
  }
  if (!any) return;
  close_idle_for(pool, [](const PooledServer& server) { return server.close_reason.load(); });
  lenders_.prompt_borrowers(pool.route(), false);
}

void Closer::leave_unfit_hosts(ManagedPool& pool) {
  if (!pool.hosts()) return;
  const HostList& list = *pool.hosts();
  retire(pool, [&](const ManagedPool::Entry& entry) { return verdict_on(list, entry).reason; });
  for (auto& [id, entry] : pool.servers()) {
    if (entry.timeline == 0) entry.timeline = entry.host->timeline();
    const HostVerdict verdict = verdict_on(list, entry);
    if (!verdict.cut) continue;
    if (entry.closing) {
      entry.permit = {};  // its goodbye may take seconds, and the next host must not wait for that
    } else if (entry.server->cut_reason.exchange(verdict.reason) == nullptr &&
               entry.server->fd() >= 0) {
      environment_.cut_off(entry.server->fd());
    }
  }
}

}  // namespace cistern
