#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <thread>

#include "insights/collect/status.h"
#include "insights/history/recorder.h"
#include "insights/history/sample.h"
#include "insights/text/result.h"

namespace cistern::insights {

// One thing to sample. After a failure it is simply asked again a second later.
class Probe {
 public:
  virtual ~Probe() = default;

  // After a failure, `sample` must be empty or tell only of the failure.
  virtual Result<> take(Sample& sample) = 0;
  // Writes what else the last take() learned, and returns the probe's own place in `status`.
  virtual SourceStatus& publish(Status& status) const = 0;
};

// Runs a probe once a second until destroyed. Each has a thread of its own, so that a source that
// hangs leaves a gap in its own charts alone.
class Sampler {
 public:
  // The references must outlive the sampler.
  Sampler(std::unique_ptr<Probe> probe, Recorder& recorder, StatusBoard& board)
      : probe_(std::move(probe)), recorder_(recorder), board_(board) {}

 private:
  void run(const std::stop_token& stop);
  void tick(std::int64_t now);

  std::unique_ptr<Probe> probe_;
  Recorder& recorder_;
  StatusBoard& board_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace cistern::insights
