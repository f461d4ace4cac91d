#include "cache/store/slot.h"

#include <algorithm>
#include <utility>

namespace cistern::cache {
namespace {

// Neighbouring blocks belong to neighbouring sets, and this many of them prefer the same way,
// which puts them side by side on the disk.
constexpr uint32_t kRunPages = 256;

constexpr unsigned kMaxUsage = 3;

size_t preferred_way(const PageKey& key) {
  return mix(hash(key.fork), key.block / kRunPages) % kWays;
}

// So that rewrites leave a table in one piece on the disk, a page goes back to the slot that it
// last had, and takes one that another page had only if there is no unused one.
Slot* free_slot(Set set, const PageKey& key, size_t first_way) {
  const auto is_unused = [](const Slot& slot) { return slot.relation == 0; };
  Slot* best = nullptr;
  for (size_t step = 0; step < kWays; ++step) {
    Slot& slot = set[(first_way + step) % kWays];
    if (slot.state != SlotState::Free) continue;
    if (slot.within(key, 1)) return &slot;
    if (best == nullptr || (is_unused(slot) && !is_unused(*best))) best = &slot;
  }
  return best;
}

Slot* least_used(Set set, size_t first_way) {
  Slot* victim = nullptr;
  for (size_t step = 0; step < kWays; ++step) {
    Slot& slot = set[(first_way + step) % kWays];
    if (slot.state == SlotState::Valid && (!victim || slot.usage < victim->usage)) victim = &slot;
  }
  return victim;
}

// CLOCK without a hand: takes the least used page and ages the others by as much.
Slot* evict_least_used(Set set, size_t first_way) {
  Slot* victim = least_used(set, first_way);
  if (victim == nullptr) return nullptr;
  const unsigned age = victim->usage;
  for (Slot& slot : set) {
    if (slot.state == SlotState::Valid) slot.usage -= age;
  }
  return victim;
}

}  // namespace

Slot Slot::for_page(const PageKey& key, Admission admission) {
  Slot page{key.fork.tablespace, key.fork.database, key.fork.relation, key.block};
  page.fork = key.fork.number;
  page.usage = admission == Admission::IfRoom ? 0 : 1;
  return page;
}

void Slot::take(const Slot& page, SlotState new_state) {
  Slot next = page;
  next.ghost = ghost;
  next.version = version + 1;
  next.state = new_state;
  *this = next;
}

void Slot::touch() {
  if (usage < kMaxUsage) ++usage;
}

Slot* find_slot(Set set, const PageKey& key) {
  const size_t first_way = preferred_way(key);
  for (size_t step = 0; step < kWays; ++step) {
    Slot& slot = set[(first_way + step) % kWays];
    if (slot.block != key.block || slot.key() != key) continue;
    if (slot.state == SlotState::Valid || slot.state == SlotState::Filling) return &slot;
  }
  return nullptr;
}

bool has_room(Set set) {
  return std::ranges::any_of(set, [](const Slot& slot) { return slot.state == SlotState::Free; });
}

bool seen_recently(Set set, const PageKey& key) {
  const uint64_t bits = hash(key);
  const auto fingerprint = static_cast<uint16_t>(bits >> 48 | 1);
  return std::exchange(set[bits % kWays].ghost, fingerprint) == fingerprint;
}

Slot* choose_slot(Set set, const PageKey& key, Admission admission) {
  const size_t first_way = preferred_way(key);
  if (Slot* slot = free_slot(set, key, first_way)) return slot;
  if (admission == Admission::IfRoom) return nullptr;
  if (admission == Admission::SecondTouch && !seen_recently(set, key)) return nullptr;
  return evict_least_used(set, first_way);
}

Slot* choose_less_used(Set set, const Slot& page) {
  if (Slot* free = choose_slot(set, page.key(), Admission::IfRoom)) return free;
  Slot* victim = least_used(set, preferred_way(page.key()));
  return victim && victim->usage < page.usage ? victim : nullptr;
}

}  // namespace cistern::cache
