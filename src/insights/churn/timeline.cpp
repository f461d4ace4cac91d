#include "insights/churn/timeline.h"

#include <algorithm>

namespace cistern::insights {
namespace {

std::int32_t logins_in(const Slice& slice) {
  const auto& counts = slice.counts;
  if (counts[Connections] > 0) return counts[Connections] + counts[Failures];
  return std::max(counts[Receipts], counts[Authentications] + counts[Failures]);
}

}  // namespace

void Movement::change(int sessions) {
  net_ += sessions;
  std::int32_t& highest = restarted_ ? peak_since_restart_ : rise_;
  highest = std::max(highest, net_);
}

void Movement::restart() {
  restarted_ = true;
  net_ = 0;
}

void Movement::append(const Movement& later) {
  std::int32_t& highest = restarted_ ? peak_since_restart_ : rise_;
  highest = std::max(highest, net_ + later.rise_);
  peak_since_restart_ = std::max(peak_since_restart_, later.peak_since_restart_);
  net_ = later.restarted_ ? later.net_ : net_ + later.net_;
  restarted_ |= later.restarted_;
}

std::int64_t Movement::peak(std::int64_t before) const {
  return std::max<std::int64_t>(before + rise_, peak_since_restart_);
}

std::int64_t Movement::after(std::int64_t before) const {
  return std::max<std::int64_t>(0, restarted_ ? net_ : before + net_);
}

void Slice::append(const Slice& later) {
  for (std::size_t i = 0; i < kCounters; ++i) counts[i] += later.counts[i];
  short_session_seconds += later.short_session_seconds;
  movement.append(later.movement);
}

Slice& Timeline::at(std::int64_t second) {
  second = std::max<std::int64_t>(second, 0);
  const std::int64_t minute = second / 60;
  if (last_page_ == nullptr || minute != last_minute_) {
    if (pages_.size() >= limit_ && !pages_.contains(minute)) fold_oldest();
    last_minute_ = minute;
    last_page_ = &pages_[minute];
  }
  return (*last_page_)[second % 60];
}

Timeline::Contents Timeline::finish() && {
  Contents contents;
  if (folded_.empty()) {
    contents.slices.reserve(pages_.size() * 60);
    for (; !pages_.empty(); pages_.erase(pages_.begin())) {
      std::int64_t second = pages_.begin()->first * 60;
      for (const Slice& slice : pages_.begin()->second) {
        note_peaks(second, slice);
        contents.slices.push_back({second++, slice, logins_in(slice)});
      }
    }
  } else {
    while (!pages_.empty()) fold_oldest();
    contents.interval = 60;
    for (const auto& [minute, slice] : folded_) contents.slices.push_back(slice);
  }
  contents.peak_second = peak_second_;
  return contents;
}

void Timeline::fold_oldest() {
  const auto& [minute, page] = *pages_.begin();
  TimedSlice& folded = folded_[minute];
  std::int64_t second = folded.time = minute * 60;
  for (const Slice& slice : page) {
    note_peaks(second++, slice);
    folded.slice.append(slice);
    folded.busiest_second = std::max(folded.busiest_second, logins_in(slice));
  }
  pages_.erase(pages_.begin());
}

void Timeline::note_peaks(std::int64_t second, const Slice& slice) {
  for (std::size_t i = 0; i < kCounters; ++i) peak_second_[i].offer(slice.counts[i], second);
}

}  // namespace cistern::insights
