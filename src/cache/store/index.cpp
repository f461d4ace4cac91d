#include "cache/store/index.h"

#include <algorithm>
#include <mutex>

namespace cistern::cache {
namespace {

constexpr uint64_t kMaxStripes = 16384;
constexpr uint64_t kMaxFileStates = 65536;
constexpr uint64_t kPagesPerFileState = 8;
constexpr unsigned kMaxUsage = 3;

// Stamps repeat after 32 GB of log.
uint32_t to_stamp(Lsn redo) { return static_cast<uint32_t>(redo / kLsnAlignment); }

Lsn raise_to(std::atomic<Lsn>& value, Lsn floor) {
  Lsn seen = value;
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
  return std::max(seen, floor);
}

}  // namespace

class Index::LockedSet {
 public:
  LockedSet(Index& index, uint64_t number)
      : stripe(index.stripes_[number % index.stripes_.size()]),
        slots(&index.slots_[number * kWays], kWays),
        number_(number),
        set_count_(index.set_count()),
        lock_(stripe.mutex) {}

  bool trusted() const { return !stripe.mutex.abandoned(); }

  Slot* find_valid(const PageKey& key) const {
    Slot* slot = find_slot(slots, key);
    return slot && slot->state == SlotState::Valid && trusted() ? slot : nullptr;
  }

  // The disk holds way 0 of every set, then way 1, and so on.
  Location locate(const Slot& slot) const {
    return {(&slot - slots.data()) * set_count_ + number_, slot.checksum, slot.version};
  }

  Stripe& stripe;
  const Set slots;

 private:
  uint64_t number_;
  uint64_t set_count_;
  std::lock_guard<SharedMutex> lock_;
};

Index::Index(uint64_t pages)
    : slots_(pages),
      stripes_(std::min(pages / kWays, kMaxStripes)),
      files_(std::min(pages / kPagesPerFileState, kMaxFileStates)),
      totals_(1) {
  for (Stripe& stripe : stripes_.all()) stripe.mutex.reset();
}

size_t Index::bytes() const {
  return slots_.all().size_bytes() + stripes_.all().size_bytes() + files_.all().size_bytes();
}

// Consecutive blocks go to consecutive sets, so a large relation fills all sets evenly.
uint64_t Index::set_of(const PageKey& key) const {
  return (hash(key.fork) % set_count() + key.block) % set_count();
}

Index::FileState& Index::file_of(const Segment& segment) const {
  return files_[hash(segment) % files_.size()];
}

uint32_t Index::generation(const Segment& segment) const { return file_of(segment).generation; }

// A change raises `changers` before it locks any set. So either this sees it, or the change finds
// the slot that is claimed under this lock.
bool Index::honours(const LockedSet& set, const PageKey& key, const Ticket& ticket) const {
  const FileState& file = file_of(key.segment());
  const bool page_quiet = set.stripe.writers == 0 && set.stripe.sequence == ticket.sequence;
  const bool file_quiet = file.changers == 0 && file.generation == ticket.generation;
  return set.trusted() && page_quiet && file_quiet;
}

Lsn Index::note_redo(Lsn redo) {
  const Lsn latest = raise_to(totals_->latest_redo, redo);
  return redo != 0 ? redo : latest;
}

void Index::remove(Slot& slot) {
  if (slot.state == SlotState::Filling) slot.state = SlotState::Cancelled;
  if (slot.state != SlotState::Valid) return;
  slot.state = SlotState::Free;
  --totals_->used;
}

Probe Index::probe(const PageKey& key, uint32_t generation, Touch touch) {
  const LockedSet set(*this, set_of(key));
  Probe result{.ticket = {set.stripe.sequence, generation}};
  if (Slot* slot = set.find_valid(key)) {
    if (touch == Touch::Yes && slot->usage < kMaxUsage) ++slot->usage;
    result.location = set.locate(*slot);
  }
  return result;
}

bool Index::unchanged(const PageKey& key, const Ticket& ticket) {
  return honours(LockedSet(*this, set_of(key)), key, ticket);
}

bool Index::still_holds(const PageKey& key, const Location& location) {
  return probe(key, 0, Touch::No).location == location;
}

void Index::drop(const PageKey& key, const Location& location) {
  const LockedSet set(*this, set_of(key));
  Slot* slot = set.find_valid(key);
  if (slot && set.locate(*slot) == location) remove(*slot);
}

bool Index::wants(const PageKey& key, Admission admission) {
  const LockedSet set(*this, set_of(key));
  if (admission == Admission::IfRoom && !has_room(set.slots)) return false;
  return seen_recently(set.slots, key);
}

std::optional<Location> Index::claim(const PageKey& key, const Ticket& ticket, Admission admission,
                                     Lsn redo) {
  const LockedSet set(*this, set_of(key));
  if (!honours(set, key, ticket) || find_slot(set.slots, key)) return std::nullopt;
  Slot* slot = choose_slot(set.slots, key, admission);
  if (slot == nullptr) return std::nullopt;
  if (slot->state == SlotState::Valid) ++totals_->evictions;
  remove(*slot);

  slot->tablespace = key.fork.tablespace;
  slot->database = key.fork.database;
  slot->relation = key.fork.relation;
  slot->fork = key.fork.number;
  slot->block = key.block;
  slot->stamp = to_stamp(note_redo(redo));
  slot->durable = false;
  slot->usage = admission == Admission::IfRoom ? 0 : 1;
  slot->state = SlotState::Filling;
  ++slot->version;
  return set.locate(*slot);
}

void Index::finish_fill(const Location& location, SlotState outcome) {
  const LockedSet set(*this, location.position % set_count());
  Slot& slot = set.slots[location.position / set_count()];
  slot.checksum = location.checksum;
  slot.state = slot.state == SlotState::Filling ? outcome : SlotState::Free;
  if (slot.state == SlotState::Valid) ++totals_->used;
}

void Index::publish(const Location& location) { finish_fill(location, SlotState::Valid); }

void Index::abandon(const Location& location) { finish_fill(location, SlotState::Free); }

PendingWrite Index::begin_write(const PageKey& key, uint32_t generation) {
  const LockedSet set(*this, set_of(key));
  ++set.stripe.writers;
  ++set.stripe.sequence;
  Slot* slot = find_slot(set.slots, key);
  if (slot != nullptr) remove(*slot);
  return {{set.stripe.sequence, generation}, slot != nullptr};
}

std::optional<Ticket> Index::end_write(const PageKey& key, const PendingWrite& write, Lsn redo) {
  raise_to(file_of(key.segment()).written, note_redo(redo));
  const LockedSet set(*this, set_of(key));
  const bool alone = set.stripe.writers == 1 && set.stripe.sequence == write.ticket.sequence;
  --set.stripe.writers;
  ++set.stripe.sequence;
  if (!alone) return std::nullopt;
  return Ticket{set.stripe.sequence, write.ticket.generation};
}

void Index::begin_change(const Segment& segment) {
  FileState& file = file_of(segment);
  ++file.changers;
  ++file.generation;
}

void Index::invalidate(const PageKey& first, uint32_t count) {
  // A range longer than the number of sets has several pages in each, so one lap finds them all.
  for (uint64_t step = 0; step < std::min<uint64_t>(count, set_count()); ++step) {
    const LockedSet set(*this, set_of(first + step));
    for (Slot& slot : set.slots) {
      if (slot.block - first.block < count && slot.key().fork == first.fork) remove(slot);
    }
  }
}

void Index::end_change(const Segment& segment, Lsn redo) {
  FileState& file = file_of(segment);
  raise_to(file.written, note_redo(redo));
  ++file.generation;
  --file.changers;
}

void Index::clear() {
  for (uint64_t number = 0; number < set_count(); ++number) {
    const LockedSet set(*this, number);
    ++set.stripe.sequence;
    for (Slot& slot : set.slots) {
      remove(slot);
      slot.ghost = 0;
    }
  }
}

std::span<PageKey> Index::list(uint64_t set_number, std::span<PageKey, kWays> keys) {
  const LockedSet set(*this, set_number);
  size_t count = 0;
  for (const Slot& slot : set.slots) {
    if (slot.state == SlotState::Valid) keys[count++] = slot.key();
  }
  return keys.first(count);
}

bool Index::may_be_unsynced(const Slot& slot, Lsn checkpoint_redo) const {
  if (slot.durable || file_of(slot.key().segment()).written < checkpoint_redo) return false;
  // A stamp that has wrapped around looks younger than it is, which errs towards dropping.
  const Lsn latest = totals_->latest_redo;
  const uint32_t age = to_stamp(latest) - slot.stamp;
  return age <= (latest - checkpoint_redo) / kLsnAlignment;
}

void Index::recover(std::optional<Lsn> checkpoint_redo) {
  uint64_t used = 0;
  for (uint64_t number = 0; number < set_count(); ++number) {
    const LockedSet set(*this, number);
    for (Slot& slot : set.slots) {
      const bool keep = slot.state == SlotState::Valid && set.trusted() &&
                        !(checkpoint_redo && may_be_unsynced(slot, *checkpoint_redo));
      slot.state = keep ? SlotState::Valid : SlotState::Free;
      slot.durable = keep;
      used += keep ? 1 : 0;
    }
  }
  totals_->used = used;
  for (Stripe& stripe : stripes_.all()) {
    stripe.mutex.reset();
    stripe.writers = 0;
  }
  for (FileState& file : files_.all()) file.changers = 0;
}

void Index::assume_all_written(Lsn checkpoint_redo) {
  const Lsn latest = raise_to(totals_->latest_redo, checkpoint_redo);
  for (FileState& file : files_.all()) file.written = latest;
}

void Index::drop_if(const std::function<bool(const PageKey&)>& condition) {
  for (Slot& slot : slots_.all()) {
    if (slot.state == SlotState::Valid && condition(slot.key())) remove(slot);
  }
}

}  // namespace cistern::cache
