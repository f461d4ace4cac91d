#include "cache/store/table.h"

#include <algorithm>

namespace cistern::cache {
namespace {

constexpr uint64_t kSetLocks = 16384;

}  // namespace

Table::LockedSet::LockedSet(Table& table, uint64_t number, uint64_t set_count)
    : table_(table), number_(number), set_count_(set_count) {
  if (number >= set_count) return;
  lock_ = std::unique_lock(table.locks_[number % kSetLocks]);
  if (table.set_count() != set_count) return;
  slots_ = static_cast<Slot*>(table.memory_.data()) + number * kWays;
}

Slot* Table::LockedSet::find_valid(const PageKey& key) const {
  Slot* slot = find_slot(slots(), key);
  return slot && slot->state == SlotState::Valid && trusted() ? slot : nullptr;
}

void Table::LockedSet::remove(Slot& slot) const {
  if (slot.state == SlotState::Filling) slot.state = SlotState::Cancelled;
  if (slot.state != SlotState::Valid) return;
  slot.state = SlotState::Free;
  --table_.totals_->used;
}

void Table::LockedSet::end_fill(Slot& slot, SlotState outcome) const {
  slot.state = slot.state == SlotState::Filling ? outcome : SlotState::Free;
  if (slot.state == SlotState::Valid) ++table_.totals_->used;
}

Table::Table() : locks_(kSetLocks), totals_(1) {
  for (SharedMutex& mutex : locks_.all()) mutex.reset();
}

std::span<SharedMutex> Table::locks_for(uint64_t set_count) const {
  return locks_.all().first(std::min(set_count, kSetLocks));
}

bool Table::open(uint64_t pages) {
  if (!memory_.renew(pages * sizeof(Slot))) return false;
  std::fill_n(static_cast<Slot*>(memory_.data()), pages, Slot{});
  totals_->used = 0;
  totals_->set_count = pages / kWays;
  return true;
}

void Table::close() {
  // Whoever takes a lock after this has had it sees that the sets are gone.
  for (SharedMutex& mutex : locks_for(totals_->set_count.exchange(0))) {
    const std::lock_guard lock(mutex);
  }
  totals_->used = 0;
  memory_.renew(0);
}

size_t Table::bytes() const {
  return capacity() * sizeof(Slot) + locks_for(set_count()).size_bytes();
}

Table::LockedSet Table::lock(const PageKey& key) {
  const uint64_t count = set_count();
  return {*this, count == 0 ? 0 : set_of(key, count), count};
}

Table::LockedSet Table::lock_position(uint64_t position) {
  const uint64_t count = set_count();
  return {*this, count == 0 ? 0 : position % count, count};
}

// A process that died with a lock may have left a slot half changed, so those sets are emptied.
void Table::release_locks() {
  for (uint64_t first = 0; first < kSetLocks; ++first) {
    if (!locks_[first].was_left_locked()) continue;
    locks_[first].reset();
    for (uint64_t set = first; set < set_count(); set += kSetLocks) {
      std::ranges::fill(slots().subspan(set * kWays, kWays), Slot{});
    }
  }
}

}  // namespace cistern::cache
