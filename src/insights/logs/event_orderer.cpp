#include "insights/logs/event_orderer.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace cistern::insights {
namespace {

constexpr std::size_t kBatchBytes = 1 << 20;
constexpr int kClearTrend = 16;
constexpr std::array kEventTexts = {&Event::user, &Event::database, &Event::host,
                                    &Event::application};
static_assert(std::is_trivially_copyable_v<Event>);

void pack(const Event& event, std::string& batch) {
  batch.append(reinterpret_cast<const char*>(&event), sizeof event);
  for (const auto text : kEventTexts) batch += event.*text;
}

// The events' texts point into `batch`.
std::vector<Event> unpack(std::string_view batch) {
  std::vector<Event> events;
  while (!batch.empty()) {
    Event& event = events.emplace_back();
    std::memcpy(&event, batch.data(), sizeof event);
    batch.remove_prefix(sizeof event);
    for (const auto text : kEventTexts) {
      event.*text = batch.substr(0, (event.*text).size());
      batch.remove_prefix((event.*text).size());
    }
  }
  return events;
}

}  // namespace

void EventOrderer::hold(const Event& event) {
  pack(event, batch_);
  const bool full = batch_.size() >= kBatchBytes;
  if (direction_ == Direction::Unknown) {
    if (event.time) {
      if (last_ms_) trend_ += (event.time->ms > *last_ms_) - (event.time->ms < *last_ms_);
      last_ms_ = event.time->ms;
    }
    if (full || std::abs(trend_) >= kClearTrend) choose_direction();
  } else if (full && !store_batch()) {
    failed_ = true;
    release_batch();
  }
}

void EventOrderer::finish() {
  if (direction_ == Direction::Unknown) choose_direction();
  do {
    release_batch();
  } while (load_last_batch());
}

void EventOrderer::choose_direction() {
  direction_ = trend_ < 0 ? Direction::Backwards : Direction::Forwards;
  if (direction_ == Direction::Forwards) release_batch();
}

void EventOrderer::release_batch() {
  std::vector<Event> events = unpack(batch_);
  if (runs_backwards()) std::ranges::reverse(events);
  for (const Event& event : events) sink_(event);
  batch_.clear();
}

bool EventOrderer::store_batch() {
  if (!file_) {
    std::string name = P_tmpdir "/cistern-insights-XXXXXX";
    file_.reset(mkstemp(name.data()));
    if (file_) unlink(name.c_str());
  }
  const auto size = std::ssize(batch_);
  if (!file_ || pwrite(file_.get(), batch_.data(), size, bounds_.back()) != size) {
    return false;
  }
  bounds_.push_back(bounds_.back() + size);
  batch_.clear();
  return true;
}

bool EventOrderer::load_last_batch() {
  if (bounds_.size() == 1) return false;
  const std::int64_t end = bounds_.back();
  bounds_.pop_back();
  const std::int64_t size = end - bounds_.back();
  batch_.resize(size);
  if (pread(file_.get(), batch_.data(), size, bounds_.back()) != size) {
    failed_ = true;
    batch_.clear();
  }
  return true;
}

}  // namespace cistern::insights
