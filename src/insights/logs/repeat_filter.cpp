#include "insights/logs/repeat_filter.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

namespace cistern::insights {
namespace {

constexpr std::size_t kLongestTail = 65536;
constexpr std::size_t kMostOutOfOrder = 16;

// Where one log lacks the process id or the milliseconds, the rest must do.
bool may_be_same(const EventMark& a, const EventMark& b) {
  return a.contents == b.contents && a.second() == b.second() &&
         (a.session == b.session || a.session == 0 || b.session == 0) &&
         (a.ms == b.ms || a.ms % 1000 == 0 || b.ms % 1000 == 0);
}

// "x.log", "x.csv" and "x.log.gz" are all "x".
std::string name_without_format(std::filesystem::path path) {
  static const std::set<std::string> kEndings = {".gz",  ".zst", ".xz",  ".bz2",
                                                 ".lz4", ".log", ".csv", ".json"};
  while (kEndings.contains(path.extension())) path.replace_extension();
  return path.lexically_normal();
}

}  // namespace

RepeatFilter::RepeatFilter(const std::vector<LogFile>& files)
    : files_(files), overlaps_(files.size()) {
  for (std::size_t file = 0; file < files.size(); ++file) {
    std::set<std::int64_t> seconds;
    for (const EventMark& mark : files[file].head) seconds.insert(mark.second());
    for (const std::int64_t second : seconds) heads_.emplace(second, file);
  }
}

void RepeatFilter::start(std::size_t file) {
  current_ = file;
  sightings_.clear();
  tail_ = {.file = &files_[file]};
  repeated_ = std::move(overlaps_[file].tail);
  past_overlap_ = !repeated_;
  had_news_ = false;
  awaited_.clear();
  if (!repeated_) return;
  for (const EventMark& mark : repeated_->marks) ++awaited_[key_of(mark)];
  still_awaited_ = repeated_->marks.size();
}

bool RepeatFilter::examine(const Event& event) {
  if (!event.time) return true;
  // The reader of stderr leaves most of these out, so they cannot be compared.
  if (event.kind == EventKind::Authenticated) {
    return past_overlap_ || event.time->ms > repeated_->last_ms;
  }
  if (past_overlap_ && sightings_.empty() && !heads_.contains(event.time->second())) {
    had_news_ = true;
    return true;
  }
  const EventMark mark(event);
  look_for_heads(mark);
  if (!sightings_.empty()) extend_tail(mark);
  if (is_repeat(mark)) return false;
  had_news_ = true;
  return true;
}

void RepeatFilter::look_for_heads(const EventMark& mark) {
  for (auto [entry, end] = heads_.equal_range(mark.second()); entry != end; ++entry) {
    if (entry->second <= current_) continue;
    const std::vector<EventMark>& head = files_[entry->second].head;
    for (std::size_t i = 0; i < head.size(); ++i) {
      if (!may_be_same(head[i], mark)) continue;
      Sighting& sighting = sightings_[entry->second];
      sighting.seen.resize(head.size());
      if (sighting.seen[i]) continue;
      sighting.seen[i] = true;
      const bool same_session = mark.session != 0 && mark.session == head[i].session;
      sighting.by_session &= same_session;
      sighting.telling |= same_session || (mark.ms == head[i].ms && mark.ms % 1000 != 0);
      break;
    }
  }
}

void RepeatFilter::extend_tail(const EventMark& mark) {
  std::deque<EventMark>& marks = tail_.marks;
  if (marks.empty() || mark.ms > tail_.last_ms) tail_.last_ms = mark.ms;
  if (mark.second() < tail_.first_second()) return;
  marks.push_back(mark);
  while (marks.size() > kLongestTail || marks.front().second() < tail_.first_second()) {
    marks.pop_front();
  }
}

bool RepeatFilter::is_repeat(const EventMark& mark) {
  // The system log may hold a pooler's entries among those that it repeats of PostgreSQL's.
  if (past_overlap_ || mark.source != files_[current_].head.front().source) return false;
  if (mark.second() < repeated_->first_second()) return true;
  past_overlap_ = mark.ms > repeated_->last_ms + 2000;
  const auto awaited = awaited_.find(key_of(mark));
  if (awaited != awaited_.end() && awaited->second-- > 0) {
    --still_awaited_;
    return true;
  }
  // Well before the original's end, what it lacks is only a difference between the formats.
  return mark.ms < repeated_->last_ms && still_awaited_ > kMostOutOfOrder;
}

void RepeatFilter::finish() {
  const auto tail = std::make_shared<const Tail>(tail_);
  for (const auto& [file, sighting] : sightings_) {
    Overlap& overlap = overlaps_[file];
    const bool reaches_further = !overlap.tail || tail->last_ms > overlap.tail->last_ms;
    if (reaches_further && proves_overlap(files_[file], sighting)) {
      overlap = {tail, sighting.by_session};
    }
  }
}

bool RepeatFilter::proves_overlap(const LogFile& later, const Sighting& sighting) const {
  // Formats differ on a few lines: only stderr takes a function's RAISE LOG for the server's.
  std::size_t seen = 0, missed = 0;
  for (std::size_t i = 0; i < later.head.size(); ++i) {
    seen += sighting.seen[i];
    missed += !sighting.seen[i] && later.head[i].ms < tail_.last_ms;
  }
  if (missed * 3 > seen) return false;

  const LogFile& earlier = files_[current_];
  const bool same_start = !earlier.head.empty() && may_be_same(earlier.head[0], later.head[0]);
  // Where one file takes over from another, their events may look alike and yet differ.
  if (!same_start && later.head[0].second() >= tail_.first_second()) return false;
  const bool twins = earlier.size == later.size ||
                     name_without_format(earlier.path) == name_without_format(later.path);
  return sighting.telling || (same_start && twins);
}

std::uint64_t RepeatFilter::key_of(const EventMark& mark) const {
  const std::uint64_t session = overlaps_[current_].by_session ? mark.session : 0;
  return mark.contents + session * 0x9E3779B97F4A7C15 + mark.second();
}

}  // namespace cistern::insights
