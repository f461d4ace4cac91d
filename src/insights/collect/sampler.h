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

  virtual Result<> take(Sample& sample) = 0;
  // Writes what else the last take() learned.
  virtual void publish(Status& status) const = 0;
};

// Runs a probe once a second until destroyed. Each has a thread of its own, so that a source that
// hangs leaves a gap in its own charts alone.
class Sampler {
 public:
  // `slot` says which of the board's sources this is. The references must outlive the sampler.
  Sampler(std::unique_ptr<Probe> probe, SourceStatus Status::* slot, Recorder& recorder,
          StatusBoard& board)
      : probe_(std::move(probe)), slot_(slot), recorder_(recorder), board_(board) {}

 private:
  void run(const std::stop_token& stop);
  void tick(std::int64_t now);

  std::unique_ptr<Probe> probe_;
  SourceStatus Status::* slot_;
  Recorder& recorder_;
  StatusBoard& board_;
  std::jthread thread_{[this](const std::stop_token& stop) { run(stop); }};
};

}  // namespace cistern::insights
