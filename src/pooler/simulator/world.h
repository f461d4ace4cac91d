#pragma once

#include <fmt/core.h>

#include <functional>
#include <initializer_list>
#include <stdexcept>
#include <vector>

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

// The only source of time and chance. Whatever an event refers to must last until the run is over.
class World {
 public:
  World(std::uint64_t seed, std::FILE* trace) : state_(seed), trace_(trace) {}

  // Draw at most once in a function's arguments, as compilers evaluate those in different orders.
  int between(int least, int most);
  bool one_in(int chances) { return between(1, chances) == 1; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int>(choices.size()) - 1)];
  }

  Time now() const { return now_; }
  void after(Duration delay, std::function<void()> action);
  // After a random delay.
  void within(Duration longest, std::function<void()> action);
  // Runs the next event, if there is one.
  bool step();

  void count(Count what) { ++outcome_.counts[static_cast<std::size_t>(what)]; }
  void note(std::string_view who, std::string_view what);
  void note_delivery(std::string_view to, std::string_view bytes);
  Outcome& outcome() { return outcome_; }

 private:
  struct Event {
    std::pair<Time, std::uint64_t> turn;
    std::function<void()> action;

    bool operator<(const Event& other) const { return turn > other.turn; }
  };

  std::uint64_t state_;
  std::FILE* trace_;
  Time now_;
  std::uint64_t scheduled_ = 0;
  std::vector<Event> events_;  // a heap, with the soonest on top
  Outcome outcome_;
};

}  // namespace cistern::simulator
