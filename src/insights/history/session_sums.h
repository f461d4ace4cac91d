#pragma once

#include <vector>

#include "insights/history/name_book.h"
#include "insights/history/overview.h"
#include "insights/history/selection.h"

namespace cistern::insights {

// Gathers a period's culprits, and its worst moments of blocking. Under a filter, a tree of
// blocking stays whole if any session in it matches.
class SessionSums {
 public:
  // The references must outlive the sums.
  SessionSums(const TimeAxis& axis, Selection& selection, NameBook& names)
      : axis_(axis), selection_(selection), names_(names), steps_(axis.steps()) {}

  void add(std::int64_t time, const Frame& frame);
  // Shows the blocking of this frame, in place of the period's worst.
  void show(const Frame& frame) { sum_.blocking = selected(frame.blocking); }
  void fill(Overview& view);

 private:
  struct Moment {
    std::int64_t victims = 0;
    std::int64_t time = 0;
  };

  std::vector<StoredSession> selected(const std::vector<StoredSession>& blocking);

  TimeAxis axis_;
  Selection& selection_;
  NameBook& names_;
  std::vector<Moment> steps_;
  Frame sum_;
};

}  // namespace cistern::insights
