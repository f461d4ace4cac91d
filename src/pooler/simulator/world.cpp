#include "pooler/simulator/world.h"

#include <algorithm>

#include "pooler/base/check.h"
#include "pooler/config/settings.h"
#include "pooler/log/control.h"
#include "pooler/wire/hash.h"

namespace cistern::simulator {

std::string printable(std::string_view bytes) {
  std::string text(bytes);
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '.');
  return text;
}

void prepare_process(bool logs) {
  static const Settings log_settings;
  std::ignore = configure_log(log_settings, !logs, 0);
  on_failed_check([](const char* description) { throw Violation(description); });
}

// The standard's distributions differ between libraries, so a seed would not travel.
int World::between(int least, int most) {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
  return least + static_cast<int>((bits >> 32) * (most - least + 1) >> 32);
}

void World::after(Duration delay, Task action) {
  events_.push_back({{now_ + delay, ++scheduled_}, std::move(action)});
  std::push_heap(events_.begin(), events_.end());
}

void World::within(Duration longest, Task action) {
  after(Duration(between(0, static_cast<int>(longest.count()))), std::move(action));
}

bool World::step() {
  if (events_.empty()) return false;
  std::pop_heap(events_.begin(), events_.end());
  Event event = std::move(events_.back());
  events_.pop_back();
  now_ = event.turn.first;
  event.action();
  return true;
}

bool World::is_excused(std::string_view error) const {
  return std::ranges::any_of(excuses_, [&](std::string_view each) { return error.contains(each); });
}

void World::note(std::string_view who, std::string_view what) {
  if (trace_ == nullptr) return;
  fmt::print(trace_, "{:9} us  {}: {}\n", age().count(), who, what);
}

void World::note_delivery(std::string_view to, std::string_view bytes) {
  outcome_.digest = stable_hash(bytes, outcome_.digest + age().count());
  if (trace_ != nullptr) note(to, "gets " + printable(bytes));
}

}  // namespace cistern::simulator
