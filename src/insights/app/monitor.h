#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "insights/app/serve_command.h"
#include "insights/collect/database_probe.h"
#include "insights/collect/pooler_probe.h"
#include "insights/collect/sampler.h"
#include "insights/logs/prefix.h"
#include "insights/web/report.h"

namespace cistern::insights {

// The options of one server, checked.
struct MonitorPlan {
  Endpoint database;
  DatabaseProbeOptions probe;
  std::vector<PoolerProbeOptions> poolers;
  std::string log;
  std::optional<PrefixPattern> prefix;
  std::optional<std::int64_t> retention;
  std::string history;  // left for the caller to choose

  static Result<MonitorPlan> of(const ServerOptions& server, const ServeOptions& options);
};

// Samples one server, its poolers and its log into one history, from start() until destroyed.
class Monitor {
 public:
  // `plan` and `clients` must outlive the monitor.
  Monitor(const MonitorPlan& plan, std::unique_ptr<Recorder> recorder);

  void start(ClientDirectory& clients);
  WatchedServer watched() const { return {plan_.database.label(), plan_.history, &board_}; }

 private:
  const MonitorPlan& plan_;
  std::unique_ptr<Recorder> recorder_;
  StatusBoard board_;
  std::list<Sampler> samplers_;
};

}  // namespace cistern::insights
