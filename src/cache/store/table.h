// The slots of one file of pages, in sets, and their locks.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "cache/store/slot.h"
#include "cache/store/system.h"

namespace cistern::cache {

// Shared by the processes that are forked after it is made. It starts closed, with no sets, and one
// process at a time may open or close it while the others use it.
class Table {
 public:
  class LockedSet {
   public:
    // `set_count` is what `number` was worked out from.
    LockedSet(Table& table, uint64_t number, uint64_t set_count);

    // False if the table has no such set, or no longer. Nothing else may be used then.
    explicit operator bool() const { return slots_ != nullptr; }
    // False if a process died while it held the lock.
    bool trusted() const { return !lock_.mutex()->abandoned(); }

    Set slots() const { return Set(slots_, kWays); }
    Slot* find_valid(const PageKey& key) const;

    // The disk holds way 0 of every set, then way 1, and so on.
    uint64_t position_of(const Slot& slot) const { return (&slot - slots_) * set_count_ + number_; }
    Slot& at(uint64_t position) const { return slots_[position / set_count_]; }

    // Frees a Valid slot, or cancels a Filling one.
    void remove(Slot& slot) const;
    void end_fill(Slot& slot, SlotState outcome) const;

   private:
    Table& table_;
    uint64_t number_;
    uint64_t set_count_;
    std::unique_lock<SharedMutex> lock_;
    Slot* slots_ = nullptr;
  };

  Table();
  explicit operator bool() const { return memory_ && locks_ && totals_; }

  // `pages` is a multiple of kWays. Fails if there is not enough memory.
  bool open(uint64_t pages);
  void close();

  uint64_t set_count() const { return totals_->set_count; }
  uint64_t capacity() const { return set_count() * kWays; }
  uint64_t used() const { return totals_->used; }
  size_t bytes() const;

  LockedSet lock(uint64_t number) { return {*this, number, set_count()}; }
  LockedSet lock(const PageKey& key);
  LockedSet lock_position(uint64_t position);

  // The rest is for when no other process is running.

  std::span<Slot> slots() const { return {static_cast<Slot*>(memory_.data()), capacity()}; }
  // Forgets locks and fills in progress, and keeps the pages that `keep` accepts.
  template <typename Condition>
  void recover(Condition keep) {
    release_locks();
    uint64_t used = 0;
    for (Slot& slot : slots()) {
      slot.durable = slot.state == SlotState::Valid && keep(slot);
      slot.state = slot.durable ? SlotState::Valid : SlotState::Free;
      used += slot.durable;
    }
    totals_->used = used;
  }

 private:
  struct Totals {
    alignas(64) std::atomic<uint64_t> set_count;
    alignas(64) std::atomic<uint64_t> used;
  };

  std::span<SharedMutex> locks_for(uint64_t set_count) const;
  void release_locks();

  ReservedMemory memory_;
  SharedArray<SharedMutex> locks_;  // Each guards the sets whose number is its own, modulo theirs.
  SharedArray<Totals> totals_;
};

}  // namespace cistern::cache
