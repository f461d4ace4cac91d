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

// Counts failed logins, which PostgreSQL reports nowhere but in its log. They are dated by when
// they are read, so the log's zone and clock do not matter.
class LogProbe final : public Probe, private SessionObserver {
 public:
  LogProbe(const std::string& path, std::optional<PrefixPattern> prefix);

  Result<> take(Sample& sample) override;
  void publish(Status& status) const override;

 private:
  void refused(const Event&, const Client&, bool) override { ++failed_logins_; }

  std::optional<PrefixPattern> prefix_;
  SessionTracker tracker_{*this};
  LogFollower follower_;
  std::int64_t failed_logins_ = 0;
  RateMeter rates_;
};

}  // namespace cistern::insights
