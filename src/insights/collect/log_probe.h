#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "insights/churn/tracker.h"
#include "insights/collect/rate_meter.h"
#include "insights/collect/sampler.h"
#include "insights/logs/follower.h"
#include "insights/logs/prefix.h"

namespace cistern::insights {

// Reads failed logins and plans, which PostgreSQL reports nowhere but in its log. They are dated by
// when they are read, so the log's zone and clock do not matter.
class LogProbe final : public Probe, private SessionObserver {
 public:
  LogProbe(const std::string& path, std::optional<PrefixPattern> prefix);

  Result<> take(Sample& sample) override;
  SourceStatus& publish(Status& status) const override;

 private:
  void refused(const Event&, const Client&, bool) override { ++failed_logins_; }

  void add_plan(std::string_view message);

  std::optional<PrefixPattern> prefix_;
  SessionTracker tracker_{*this};
  LogFollower follower_;
  std::int64_t failed_logins_ = 0;
  std::vector<PlanRun> plans_;
  RateMeter rates_;
  MinuteMean failures_;
};

}  // namespace cistern::insights
