#include "insights/collect/sampler.h"

#include <chrono>
#include <condition_variable>
#include <cstdio>

namespace cistern::insights {
namespace {

// Samples are taken off the start of the second, when timers and cron jobs fire and would be seen
// too often.
constexpr std::chrono::milliseconds kPhase{137};

}  // namespace

void Sampler::run(const std::stop_token& stop) {
  using std::chrono::seconds;
  const auto since_epoch = [] { return std::chrono::system_clock::now().time_since_epoch(); };
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stop.stop_requested()) {
    const seconds second = std::chrono::floor<seconds>(since_epoch());
    tick(second.count());
    // The wait is relative, so that setting the clock back does not stall it.
    const auto wait = second + seconds(1) + kPhase - since_epoch();
    stopped.wait_for(lock, stop, std::min<decltype(since_epoch())>(wait, seconds(2)),
                     [] { return false; });
  }
}

void Sampler::tick(std::int64_t now) {
  Sample sample{.time = now};
  const Result<> taken = probe_->take(sample);
  const Result<> recorded =
      taken || !sample.metrics.empty() ? recorder_.record(sample) : Result<>();

  std::string news;
  board_.update([&](Status& status) {
    SourceStatus& source = probe_->publish(status);
    const std::string error = taken ? "" : taken.error();
    if (error != source.error) news = source.label + ": " + (taken ? "sampling again" : error);
    if (source.since == 0 || source.up != taken.has_value()) source.since = now;
    source.up = taken.has_value();
    source.error = error;
    if (!recorded && status.history_error.empty()) {
      news = "cannot write the history: " + recorded.error();
    }
    if (taken) status.history_error = recorded ? "" : recorded.error();
  });
  if (!news.empty()) std::fprintf(stderr, "cistern-insights: %s\n", news.c_str());
}

}  // namespace cistern::insights
