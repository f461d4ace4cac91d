#include "pooler/engine/pooler.h"

namespace cistern {
namespace {

std::deque<Worker> make_workers(Environment& environment, Directory& directory,
                                const ConfigPtr& config) {
  std::deque<Worker> workers;
  for (Loop* loop : environment.worker_loops())
    workers.emplace_back(environment, *loop, directory, config);
  return workers;
}

}  // namespace

Pooler::Pooler(Environment& environment, ConfigPtr config)
    : loop_(environment.control_loop()),
      config_(std::move(config)),
      directory_(static_cast<int>(environment.worker_loops().size())),
      threads_(make_workers(environment, directory_, config_)),
      supervisor_(environment, config_, directory_, ids_, lenders_),
      lenders_(threads_, supervisor_),
      listeners_(lenders_[0], ids_),
      cancels_(environment),
      memory_(environment, std::bind_front(&Workers::visit_clients, &workers_)) {
  memory_.configure(config_->settings);
  ledger_.set_capacity(config_->settings.max_query_stats);
  for (const Worker& worker : threads_) {
    workers_.add(lenders_[worker.index()], listeners_, cancels_, console_, events_,
                 memory_.budget());
  }
  workers_.tell([this](WorkerParts& parts) {
    parts.worker.queries().set_overflow([this](QueryTable::Report report) {
      loop_.post([this, report = std::move(report)]() mutable {
        ledger_.add(std::move(report), loop_.now());
      });
    });
  });
  set_alarm(loop_, loop_.now());
}

void Pooler::on_alarm() {
  constexpr auto kSweepPeriod = std::chrono::milliseconds(100);
  if (steering_.mode().shutdown == Shutdown::Stopped) return supervisor_.stop_sizing();
  supervisor_.sweep();
  set_alarm(loop_, loop_.now() + kSweepPeriod);
}

void Pooler::reconfigure(ConfigPtr config) {
  DCHECK(loop_.is_current());
  const ConfigPtr before = std::exchange(config_, std::move(config));
  memory_.configure(config_->settings);
  ledger_.set_capacity(config_->settings.max_query_stats);
  workers_.tell([after = config_](WorkerParts& parts) {
    parts.worker.set_config(after);
    parts.clients.for_each([](Client& client) { client.reconfigure(); });
  });
  for (std::string& database : supervisor_.reconfigure(*before))
    workers_.disconnect_clients(std::move(database), "database removed");
}

ReportSources Pooler::report_sources() {
  return {config_, steering_, surveyor_, directory_, supervisor_, cancels_, memory_, ledger_};
}

UpgradedParts Pooler::upgraded_parts() {
  return {loop_,       config_,  steering_,  surveyor_, ids_,    directory_,
          supervisor_, lenders_, listeners_, events_,   workers_};
}

}  // namespace cistern
