#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/posix/fd.h"
#include "insights/logs/event.h"

namespace cistern::insights {

// Passes a log's events on oldest first, though an export may list the newest first, as gcloud and
// `journalctl -r` do. The first events show which way the log runs. Those of a log that runs
// backwards wait in an unnamed temporary file, so that memory does not grow.
class EventOrderer {
 public:
  explicit EventOrderer(EventSink sink) : sink_(std::move(sink)) {}

  void add(const Event& event) {
    if (direction_ == Direction::Forwards) {
      sink_(event);
    } else {
      hold(event);
    }
  }
  // Passes on whatever is held.
  void finish();

  bool runs_backwards() const { return direction_ == Direction::Backwards; }
  // Whether the temporary file failed, so that some events were passed on out of order or lost.
  bool failed() const { return failed_; }

 private:
  enum class Direction : std::uint8_t { Unknown, Forwards, Backwards };

  void hold(const Event& event);
  void choose_direction();
  void release_batch();
  bool store_batch();
  bool load_last_batch();

  EventSink sink_;
  Direction direction_ = Direction::Unknown;
  std::optional<std::int64_t> last_ms_;
  int trend_ = 0;      // steps forwards in time, less steps back
  std::string batch_;  // each Event, followed by its texts
  Fd file_;
  std::vector<std::int64_t> bounds_{0};  // of the batches in the file
  bool failed_ = false;
};

}  // namespace cistern::insights
