#include "pooler/control/sizer.h"

#include <cmath>

#include "pooler/log/log.h"

namespace cistern {
namespace {

bool is_sized(const ManagedPool& pool) {
  return pool.settings().auto_size && pool.hosts() && !pool.servers().empty();
}

// That of its oldest server, of which it must have one.
const Host* host_of(const ManagedPool& pool) { return pool.servers().begin()->second.host.get(); }

// What the pools of a fixed size have done, on the hosts that they share with others.
std::map<const Host*, GroupReport> bystanders_in(const ManagedPools& pools, Time now) {
  std::map<const Host*, GroupReport> by_host;
  for (const auto& [id, pool] : pools) {
    if (pool.servers().empty() || pool.settings().auto_size || !host_of(pool)->has_sized_pool)
      continue;
    for (const GroupReport& group : pool.pool().report_groups(now)) by_host[host_of(pool)] += group;
  }
  return by_host;
}

Stall::Facts stall_facts(const SearchFacts& facts) {
  Stall::Facts its{facts.now};
  for (const GroupReport& group : facts.groups) {
    its.finished += group.totals.finished;
    its.lent += group.held;
    its.has_waiters |= group.waiting > 0;
  }
  return its;
}

// The servers that would leave nobody waiting, but for those whom a class holds back.
int demand_in(const SearchFacts& facts) {
  int demand = 0;
  for (const GroupReport& group : facts.groups) demand += group.held + group.wanted;
  return demand;
}

}  // namespace

void Sizer::wake() {
  std::erase_if(sized_, [this](const auto& each) {
    const auto pool = pools_.find(each.first);
    return pool == pools_.end() || !pool->second.settings().auto_size;
  });
  if (std::ranges::none_of(pools_, [](const auto& each) { return is_sized(each.second); })) return;
  set_alarm(loop_, loop_.now() + kSizingTick - environment_.time_of_day() % kSizingTick);
}

void Sizer::on_alarm() {
  // The two clocks differ a little, so it may be woken just before the tick.
  constexpr Duration kEarly = std::chrono::milliseconds(2);
  const Duration time_of_day = environment_.time_of_day() + kEarly;

  // Neighbours can only try more servers together if their trials are as long. But very slow work
  // is not to keep the rest from adapting.
  constexpr int kSlowestShared = 1;
  std::map<const Host*, int> tempos;
  for (const auto& [id, pool] : pools_) {
    if (!is_sized(pool)) continue;
    const int found = *pool.route()->found_size;
    const Sized& sized = sized_.try_emplace(id, found > 0 ? found : kFirstAutoSize).first->second;
    for (const auto& host : pool.hosts()->hosts) {
      int& tempo = tempos[host.get()];
      tempo = std::max(tempo, std::min(sized.search.wanted_tempo, kSlowestShared));
    }
  }
  auto bystanders = bystanders_in(pools_, loop_.now());
  for (auto& [id, pool] : pools_) {
    if (!is_sized(pool)) continue;
    resize(pool, sized_.at(id),
           {.now = loop_.now(),
            .time_of_day = time_of_day,
            .groups = pool.pool().report_groups(loop_.now()),
            .bystanders = bystanders[host_of(pool)],
            .floor = std::max(pool.settings().min_pool_size, kLeastAutoSize),
            .ceiling = ceiling_of(pool),
            .least_tempo = tempos[pool.hosts()->hosts.front().get()],
            .is_opening = opener_.is_dialling(*pool.route())});
  }
  wake();
}

int Sizer::ceiling_of(const ManagedPool& pool) const {
  int ceiling = 0;
  for (std::size_t i = 0; i < pool.hosts()->hosts.size(); ++i) {
    Host& host = *pool.hosts()->hosts[i];
    if (host.room && pool.may_use(i)) ceiling += limits_.budget_of(host).cap;
  }
  // Until a host has told, its budget holds the pool back, and the size is left as it is.
  if (ceiling == 0) ceiling = std::max(*pool.route()->found_size, kFirstAutoSize);
  for (const int cap : {pool.settings().max_db_connections, pool.settings().max_user_connections})
    ceiling = cap > 0 ? std::min(ceiling, cap) : ceiling;
  return ceiling;
}

void Sizer::resize(ManagedPool& pool, Sized& sized, const SearchFacts& facts) {
  constexpr auto kKeptOpen = std::chrono::seconds(10);
  SizeReport& report = sized.report;
  const int pinned = pool.pool().pinned();
  if (pool.settings().pool_mode == PoolMode::Session) {
    report = {facts.ceiling, facts.ceiling, facts.ceiling, "in session mode each client needs one"};
  } else {
    sized.stall = follow_stall(sized.stall, stall_facts(facts));
    sized.search = continue_search(std::move(sized.search), facts, kFirstAutoSize);
    const SizeSearch& search = sized.search;
    // Servers that their clients hold but do not use put no load on the database.
    const int unused = static_cast<int>(pool.unused_servers(facts.now).size());
    const int limit = search.limit + std::max(unused, pinned);
    report = {static_cast<int>(std::lround(search.size)),
              std::max(limit, sized.stall.limit),
              facts.ceiling,
              std::string(explain(search.reason)),
              search.rate,
              search.hold,
              search.gain};
    *pool.route()->found_size = report.size;
    if (sized.stall.limit > limit) {
      report.reason = "no transaction has finished lately";
    } else if (unused > 0) {
      report.reason += fmt::format("; {} more for those that clients hold without using", unused);
    }
  }
  // Pins have servers opened for them by max_pinned_servers.
  const int open =
      std::max(report.size, report.limit - std::min(pinned, pool.settings().max_pinned_servers));
  if (open >= sized.peak_limit || facts.now - sized.peak_at >= kKeptOpen) {
    sized.peak_limit = open;
    sized.peak_at = facts.now;
  }
  // Logins are slow on a busy server, so they go on in the half of a trial that holds servers back.
  const int expected = sized.search.trial.varies ? std::min(report.size, demand_in(facts)) : 0;
  pool.resize(sized.peak_limit + pool.quota().listeners, report.limit, expected);
  log_change(*pool.route(), sized);
  opener_.grow(pool);
}

// The size wanders a little all the time, which is not news.
void Sizer::log_change(const Route& route, Sized& sized) const {
  const SizeReport& report = sized.report;
  const int size = std::max(report.size, report.limit);
  const auto [less, more] = std::minmax(size, sized.logged_size);
  const Duration since = elapsed(sized.logged_at, loop_.now());
  const bool is_news = (more >= 2 * less && since >= std::chrono::seconds(1)) ||
                       (4 * more >= 5 * less && since >= std::chrono::minutes(1));
  if (!is_news) return;
  log_info("{}/{}{}{}: pool size {}, was {}: {} ({:.0f} transactions a second, {:.1f} ms each)",
           route.database->name, route.user->name, route.standby.empty() ? "" : " on ",
           route.standby, size, sized.logged_size, report.reason, report.rate,
           1000 * report.hold.count());
  sized.logged_size = size;
  sized.logged_at = loop_.now();
}

std::optional<SizeReport> Sizer::report(const Route& route) const {
  const auto found = sized_.find(route.id);
  return found != sized_.end() ? std::optional(found->second.report) : std::nullopt;
}

}  // namespace cistern
