#pragma once

#include <string_view>

#include "pooler/sizing/throughput.h"

// Finds the size at which a pool does most work. It is pure: the last state and the facts go in,
// and the next state comes out.
//
// While clients queue, the pool runs trials. In one half of each it lends all its servers, and in
// the other two thirds of them. If the rate follows the servers the size goes up, and if not, down.
//
// A pool that tried more servers on its own would always gain, by crowding its neighbours out of
// the database. So the halves go by the time of day: all pools, in all processes, try more at the
// same moment, and each sees only what the database as a whole gains. Pools of a fixed size take no
// part in that, so what they lose is counted against the gain.

namespace cistern {

// The facts are wanted at each multiple of this in the time of day.
inline constexpr Duration kSizingTick = std::chrono::milliseconds(64);
inline constexpr int kLeastAutoSize = 3;

struct SearchFacts {
  Time now;
  Duration time_of_day{};
  std::vector<GroupReport> groups;
  GroupReport bystanders;  // all pools of a fixed size on its host, as one
  int floor = kLeastAutoSize;
  int ceiling = 0;          // by the caps and max_connections
  int least_tempo = 0;      // that a neighbour needs
  bool is_opening = false;  // a server
};

struct SizeSearch {
  explicit SizeSearch(int first_size) : size(first_size), limit(first_size) {}

  enum class Reason : std::uint8_t {
    NoQueue,
    MoreHelps,
    MoreDoesNotHelp,
    Slowdown,
    Speedup,
    Ceiling,
    NoRoom,
  };

  double size;
  int limit;  // the servers that it may lend just now
  Reason reason = Reason::NoQueue;
  // Of the last trial, for people.
  double rate = 0;
  Seconds hold{};
  std::optional<double> gain;

  // A trial is four times as long for each step of tempo, so that each half outlasts the
  // transactions of the one before.
  int tempo = 0;
  int wanted_tempo = 0;  // by its own transactions, while clients queue

  // The rest is the search's own.
  struct Trial {
    std::int64_t number = -1;
    bool varies = false;
    Throughput high;
    Throughput low;
    Throughput bystanders_high;
    Throughput bystanders_low;
  } trial;
  struct Mark {
    bool high = false;
    Time time;
    std::vector<GroupReport> groups;
    GroupReport bystanders;
  };
  std::optional<Mark> mark;  // where the measurement that is under way began
  Seconds usual_hold{};
  bool doubts_slowness = false;  // of its last trial, which was far slower than that
  double trend = 0;              // of its last steps
  int slow_trials = 0;
  double novelty = 1;  // of the load: it fades with each step
};

SizeSearch continue_search(SizeSearch search, const SearchFacts& facts, int usual_size);

std::string_view explain(SizeSearch::Reason reason);

}  // namespace cistern
