#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "insights/logs/event.h"
#include "insights/logs/file_set.h"

namespace cistern::insights {

// Tells which events an earlier file has already given. A log may be there twice, or in several
// formats, whose files rotate at different moments; but the logs of two servers must add up.
//
// Remembering every event would take memory without bound. So a file whose head turns up in an
// earlier one is taken to repeat that one up to its end, and only there are events compared.
class RepeatFilter {
 public:
  // The files must outlive the filter, and be read in order, each between start() and finish().
  explicit RepeatFilter(const std::vector<LogFile>& files);

  void start(std::size_t file);
  bool is_new(const Event& event) { return files_.size() == 1 || examine(event); }
  void finish();

  // The file that the current one repeats, if any, and whether it has had nothing else.
  const LogFile* original() const { return repeated_ ? repeated_->file : nullptr; }
  bool only_repeats() const { return repeated_ && !had_news_; }

 private:
  // How a file ends.
  struct Tail {
    const LogFile* file = nullptr;
    std::int64_t last_ms = 0;
    std::deque<EventMark> marks;  // from first_second() on

    // Processes write a little out of order, so the last second alone would not do.
    std::int64_t first_second() const { return last_ms / 1000 - 1; }
  };
  // How much of a later file's head the current file has shown.
  struct Sighting {
    std::vector<bool> seen;
    bool telling = false;  // whether any had the same process id or millisecond
    bool by_session = true;
  };
  struct Overlap {
    std::shared_ptr<const Tail> tail;
    bool by_session = true;  // whether both files have process ids
  };

  bool examine(const Event& event);
  void look_for_heads(const EventMark& mark);
  void extend_tail(const EventMark& mark);
  bool is_repeat(const EventMark& mark);
  bool proves_overlap(const LogFile& later, const Sighting& sighting) const;
  std::uint64_t key_of(const EventMark& mark) const;

  const std::vector<LogFile>& files_;
  std::multimap<std::int64_t, std::size_t> heads_;  // the files, by the seconds of their heads
  std::vector<Overlap> overlaps_;                   // for each file

  // Of the current file:
  std::size_t current_ = 0;
  std::map<std::size_t, Sighting> sightings_;
  Tail tail_;
  std::shared_ptr<const Tail> repeated_;
  std::unordered_map<std::uint64_t, int> awaited_;  // the marks of that tail, counted by key
  std::size_t still_awaited_ = 0;
  bool past_overlap_ = true;
  bool had_news_ = false;
};

}  // namespace cistern::insights
