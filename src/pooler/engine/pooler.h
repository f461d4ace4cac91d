#pragma once

#include "pooler/engine/views.h"

namespace cistern {

// Puts the pooler's parts together in an environment. Whoever makes it gives each further object
// the parts that it needs: nothing else refers to the whole.
//
// Make it on the control thread. It must last for as long as the environment's loops run.
class Pooler final : Alarm {
 public:
  Pooler(Environment& environment, ConfigPtr config);

  // For any thread
  Loop& loop() const { return loop_; }
  Directory& directory() { return directory_; }
  Workers& workers() { return workers_; }

  // For the control thread
  const ConfigPtr& config() const { return config_; }
  void reconfigure(ConfigPtr config);
  Supervisor& supervisor() { return supervisor_; }
  Steering& steering() { return steering_; }
  const Steering& steering() const { return steering_; }
  Surveyor& surveyor() { return surveyor_; }
  ConsolePort& console() { return console_; }
  ReportSources report_sources();
  UpgradedParts upgraded_parts();

 private:
  void on_alarm() override;

  Loop& loop_;
  ConfigPtr config_;
  IdSource ids_;
  Directory directory_;
  std::deque<Worker> threads_;
  Supervisor supervisor_;
  Lenders lenders_;
  Listeners listeners_;
  CancelRouter cancels_;
  ConsolePort console_{loop_};
  SqlEvents events_{directory_, supervisor_, cancels_};
  MemoryWarden memory_;
  QueryLedger ledger_;
  Workers workers_{loop_, ids_};
  Steering steering_{loop_, config_, directory_, supervisor_, lenders_, workers_, console_};
  Surveyor surveyor_{loop_, directory_, supervisor_, workers_, ledger_};
};

}  // namespace cistern
