#pragma once

#include <fmt/core.h>

#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <vector>

#include "pooler/base/task.h"
#include "pooler/simulator/simulator.h"
#include "pooler/wire/time.h"

namespace cistern::simulator {

// A failed assertion, which ends the run.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* violation) {
  if (!holds) throw Violation(violation);
}

// Bytes as text that can be read.
std::string printable(std::string_view bytes);

constexpr std::string_view kServerLost = "server conn crashed?";
constexpr std::string_view kListenerLost = "lost the server connection that listened";

// The only source of time and chance. Whatever an event refers to must last until the run is over.
class World {
 public:
  World(std::uint64_t seed, std::FILE* trace) : state_(seed), trace_(trace) {}

  // Draw at most once in a function's arguments, as compilers evaluate those in different orders.
  int between(int least, int most);
  bool one_in(int chances) { return !calm_ && between(1, chances) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[calm_ ? 0 : between(0, static_cast<int>(choices.size()) - 1)];
  }
  // From now on nothing that has a chance happens, and each choice is the first.
  void calm_down() { calm_ = true; }

  struct Pace {
    int most_workers = 3;
    Duration thread_lag{20};     // how long one usually takes to wake, at most
    int longest_latency = 2000;  // in microseconds
    int slow_server_one_in = 6;
  } pace;

  Time now() const { return now_; }
  Duration age() const { return elapsed(kStart, now_); }
  void after(Duration delay, Task action);
  // After a random delay.
  void within(Duration longest, Task action);
  // Runs the next event, if there is one.
  bool step();
  // Without destroying them.
  void abandon_events() { std::ignore = new std::vector<Event>(std::move(events_)); }

  // From now on a client may be disconnected with an error that contains this static text.
  void excuse(std::string_view error) { excuses_.push_back(error); }
  bool is_excused(std::string_view error) const;
  bool has_excuses() const { return !excuses_.empty(); }

  void count(Count what, std::uint64_t times = 1) {
    outcome_.counts[static_cast<std::size_t>(what)] += times;
  }
  void note(std::string_view who, std::string_view what);
  void note_delivery(std::string_view to, std::string_view bytes);
  Outcome& outcome() { return outcome_; }

 private:
  struct Event {
    std::pair<Time, std::uint64_t> turn;
    Task action;

    bool operator<(const Event& other) const { return turn > other.turn; }
  };

  // The pooler takes the clock's zero to be long ago.
  static constexpr Time kStart = Time() + std::chrono::hours(1);

  std::uint64_t state_;
  std::FILE* trace_;
  Time now_ = kStart;
  std::uint64_t scheduled_ = 0;
  std::vector<Event> events_;  // a heap, with the soonest on top
  std::vector<std::string_view> excuses_;
  Outcome outcome_;
  bool calm_ = false;
};

// Has the pooler's failed checks throw a Violation, and turns its log on or off.
void prepare_process(bool logs);

}  // namespace cistern::simulator
