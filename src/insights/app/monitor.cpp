#include "insights/app/monitor.h"

#include <fmt/core.h>

#include <algorithm>

#include "insights/collect/log_probe.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

// PostgreSQL does not tell pg_monitor how many CPUs it has, but one on this machine has ours.
int server_cpus(const ServerOptions& server, const Endpoint& database) {
  if (server.cpus > 0) return server.cpus;
  return database.is_local() ? static_cast<int>(std::thread::hardware_concurrency()) : 0;
}

Result<> plan_poolers(const ServerOptions& server, MonitorPlan& plan) {
  for (const std::string& dsn : server.poolers) {
    const auto pooler = Endpoint::of(dsn);
    if (!pooler) return failure("--pooler: " + pooler.error());
    if (std::ranges::count(plan.poolers, pooler->label(), &PoolerProbeOptions::label) > 0) {
      return failure(fmt::format("--pooler names {} twice", pooler->label()));
    }
    plan.poolers.push_back({dsn, pooler->label(), plan.poolers.size(), server.poolers.size() == 1});
  }
  return {};
}

}  // namespace

Result<MonitorPlan> MonitorPlan::of(const ServerOptions& server, const ServeOptions& options) {
  const auto database = Endpoint::of(*server.database);
  if (!database) return failure("--db: " + database.error());
  MonitorPlan plan{
      .database = *database,
      .probe = {*server.database, server_cpus(server, *database), options.store_literals},
      .log = server.log};
  if (const auto planned = plan_poolers(server, plan); !planned) return failure(planned.error());
  if (options.prefix) {
    auto prefix = PrefixPattern::compile(*options.prefix);
    if (!prefix) return failure(prefix.error());
    plan.prefix = std::move(*prefix);
  }
  if (options.retention) {
    plan.retention = parse_duration(*options.retention);
    if (plan.retention.value_or(0) < 3600) {
      return failure("--retention must be an hour or more, such as 12h, 7d or 4w");
    }
  }
  if (plan.log.empty()) return plan;
  const auto readable = LogFollower(plan.log, nullptr, [](const Event&) {}).poll();
  if (!readable) return failure("--log: " + readable.error());
  return plan;
}

Monitor::Monitor(const MonitorPlan& plan, std::unique_ptr<Recorder> recorder)
    : plan_(plan), recorder_(std::move(recorder)) {
  board_.update([&](Status& status) {
    status.database.label = plan.database.label();
    for (const PoolerProbeOptions& each : plan.poolers) status.poolers.push_back({{each.label}});
    status.log.label = printable(plan.log);
    status.retention = recorder_->retention();
  });
}

void Monitor::start(ClientDirectory& clients) {
  const auto sample = [&](std::unique_ptr<Probe> probe) {
    samplers_.emplace_back(std::move(probe), *recorder_, board_);
  };
  for (const PoolerProbeOptions& each : plan_.poolers) {
    sample(std::make_unique<PoolerProbe>(each, clients));
  }
  sample(std::make_unique<DatabaseProbe>(plan_.probe, clients));
  if (!plan_.log.empty()) sample(std::make_unique<LogProbe>(plan_.log, plan_.prefix));
}

}  // namespace cistern::insights
