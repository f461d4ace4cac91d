#include "cache/store/index.h"

#include <algorithm>

namespace cistern::cache {
namespace {

constexpr uint64_t kPageGuards = 16384;
constexpr uint64_t kFileStates = 65536;

// A page's guard holds a sequence number in its high half, and a count of writers in its low half.
constexpr uint64_t kWriteBegins = pack(1, 1);
constexpr uint64_t kWriteEnds = pack(1, 0) - 1;

uint32_t sequence_in(uint64_t guard) { return static_cast<uint32_t>(guard >> 32); }

// Stamps repeat after 32 GB of log.
uint32_t to_stamp(Lsn redo) { return static_cast<uint32_t>(redo / kLsnAlignment); }

Lsn raise_to(std::atomic<Lsn>& value, Lsn floor) {
  Lsn seen = value;
  while (seen < floor && !value.compare_exchange_weak(seen, floor)) {
  }
  return std::max(seen, floor);
}

Location locate(Side side, const Table::LockedSet& set, const Slot& slot) {
  return {set.position_of(slot), slot.checksum, slot.version, side};
}

}  // namespace

Index::Index(uint64_t pages) : guards_(kPageGuards), files_(kFileStates), totals_(1) {
  ready_ = tables_[0] && tables_[1] && guards_ && files_ && totals_ && tables_[0].open(pages);
}

std::atomic<uint64_t>& Index::guard_of(const PageKey& key) const {
  return guards_[set_of(key, kPageGuards)];
}

Index::FileState& Index::file_of(const Segment& segment) const {
  return files_[hash(segment) % kFileStates];
}

uint32_t Index::generation(const Segment& segment) const { return file_of(segment).generation; }

Ticket Index::ticket(const PageKey& key, uint32_t generation) const {
  return {sequence_in(guard_of(key)), generation};
}

// A write or change announces itself before it locks any set. So a caller who holds the set's lock
// either sees it here, or has the slot that it goes on to claim found and cancelled.
bool Index::unchanged(const PageKey& key, const Ticket& ticket) const {
  const FileState& file = file_of(key.segment());
  const bool page_quiet = guard_of(key) == pack(ticket.sequence, 0);
  return page_quiet && file.changers == 0 && file.generation == ticket.generation;
}

Lsn Index::note_redo(Lsn redo) {
  const Lsn latest = raise_to(totals_->latest_redo, redo);
  return redo != 0 ? redo : latest;
}

Probe Index::probe(const PageKey& key, uint32_t generation, Touch touch) {
  Probe result{.ticket = ticket(key, generation)};
  const Side current = side();
  for (const Side candidate : {current, other(current)}) {
    const auto set = tables_[candidate].lock(key);
    if (Slot* slot = set ? set.find_valid(key) : nullptr) {
      if (touch == Touch::Yes) slot->touch();
      result.location = locate(candidate, set, *slot);
      break;
    }
  }
  return result;
}

bool Index::still_holds(const PageKey& key, const Location& location) {
  const auto set = tables_[location.side].lock(key);
  const Slot* slot = set ? set.find_valid(key) : nullptr;
  return slot && locate(location.side, set, *slot) == location;
}

void Index::drop(const PageKey& key, const Location& location) {
  const auto set = tables_[location.side].lock(key);
  Slot* slot = set ? set.find_valid(key) : nullptr;
  if (slot && locate(location.side, set, *slot) == location) set.remove(*slot);
}

bool Index::has_room_for(const PageKey& key) {
  const auto set = tables_[side()].lock(key);
  return set && has_room(set.slots());
}

bool Index::wants(const PageKey& key, Admission admission) {
  const auto set = tables_[side()].lock(key);
  if (!set || (admission == Admission::IfRoom && !has_room(set.slots()))) return false;
  return seen_recently(set.slots(), key);
}

template <typename Choose>
std::optional<Location> Index::place(const Slot& page, const Ticket& ticket, Choose choose) {
  const PageKey key = page.key();
  const Side current = side();
  const auto set = tables_[current].lock(key);
  // A resize passes each set of the old table once, so none may gain a page behind it.
  if (!set || !set.trusted() || side() != current) return std::nullopt;
  if (!unchanged(key, ticket) || find_slot(set.slots(), key)) return std::nullopt;
  Slot* slot = choose(set.slots());
  if (slot == nullptr) return std::nullopt;
  if (slot->state == SlotState::Valid) ++totals_->evictions;
  set.remove(*slot);
  slot->take(page, SlotState::Filling);
  return locate(current, set, *slot);
}

std::optional<Location> Index::claim(const PageKey& key, const Ticket& ticket, Admission admission,
                                     Lsn redo) {
  Slot page = Slot::for_page(key, admission);
  page.stamp = to_stamp(note_redo(redo));
  return place(page, ticket, [&](Set set) { return choose_slot(set, key, admission); });
}

std::optional<Location> Index::claim_moved(const Slot& page, const Ticket& ticket) {
  return place(page, ticket, [&](Set set) { return choose_less_used(set, page); });
}

void Index::finish_fill(const Location& location, SlotState outcome) {
  const auto set = tables_[location.side].lock_position(location.position);
  if (!set) return;
  Slot& slot = set.at(location.position);
  slot.checksum = location.checksum;
  set.end_fill(slot, outcome);
}

void Index::publish(const Location& location) { finish_fill(location, SlotState::Valid); }

void Index::abandon(const Location& location) { finish_fill(location, SlotState::Free); }

PendingWrite Index::begin_write(const PageKey& key, uint32_t generation) {
  PendingWrite write{.ticket = {sequence_in(guard_of(key) += kWriteBegins), generation}};
  for (Table& table : tables_) {
    const auto set = table.lock(key);
    if (Slot* slot = set ? find_slot(set.slots(), key) : nullptr) {
      set.remove(*slot);
      write.was_cached = true;
    }
  }
  return write;
}

std::optional<Ticket> Index::end_write(const PageKey& key, const PendingWrite& write, Lsn redo) {
  raise_to(file_of(key.segment()).written, note_redo(redo));
  const bool alone = guard_of(key).fetch_add(kWriteEnds) == pack(write.ticket.sequence, 1);
  if (!alone) return std::nullopt;
  return Ticket{write.ticket.sequence + 1, write.ticket.generation};
}

void Index::begin_change(const Segment& segment) {
  FileState& file = file_of(segment);
  ++file.changers;
  ++file.generation;
}

void Index::invalidate(const PageKey& first, uint32_t count) {
  for (Table& table : tables_) {
    // A range longer than the number of sets has several pages in each, so one lap finds them all.
    for (uint64_t step = 0; step < std::min<uint64_t>(count, table.set_count()); ++step) {
      const auto set = table.lock(first + step);
      if (!set) break;
      for (Slot& slot : set.slots()) {
        if (slot.within(first, count)) set.remove(slot);
      }
    }
  }
}

void Index::end_change(const Segment& segment, Lsn redo) {
  FileState& file = file_of(segment);
  raise_to(file.written, note_redo(redo));
  ++file.generation;
  --file.changers;
}

// As a write to every page at once.
void Index::clear() {
  for (auto& guard : guards_.all()) guard += kWriteBegins;
  for (Table& table : tables_) {
    for (uint64_t number = 0; const auto set = table.lock(number); ++number) {
      for (Slot& slot : set.slots()) {
        set.remove(slot);
        slot.ghost = 0;
      }
    }
  }
  for (auto& guard : guards_.all()) guard += kWriteEnds;
}

std::span<PageKey> Index::list(uint64_t number, std::span<PageKey, kWays> keys) {
  const uint64_t in_first = tables_[0].set_count();
  const auto set = number < in_first ? tables_[0].lock(number) : tables_[1].lock(number - in_first);
  if (!set) return {};
  size_t count = 0;
  for (const Slot& slot : set.slots()) {
    if (slot.state == SlotState::Valid) keys[count++] = slot.key();
  }
  return keys.first(count);
}

bool Index::begin_resize(uint64_t pages) {
  if (!tables_[other(side())].open(pages)) return false;
  totals_->side = other(side());
  return true;
}

Index::Leaver Index::leaving(uint64_t position) {
  const Side old = other(side());
  const auto set = tables_[old].lock_position(position);
  if (!set || !set.trusted()) return {};
  const Slot& slot = set.at(position);
  return {slot, locate(old, set, slot)};
}

void Index::end_resize() { tables_[other(side())].close(); }

bool Index::may_be_unsynced(const Slot& slot, Lsn checkpoint_redo) const {
  if (slot.durable || file_of(slot.key().segment()).written < checkpoint_redo) return false;
  // A stamp that has wrapped around looks younger than it is, which errs towards dropping.
  const Lsn latest = totals_->latest_redo;
  const uint32_t age = to_stamp(latest) - slot.stamp;
  return age <= (latest - checkpoint_redo) / kLsnAlignment;
}

void Index::recover(std::optional<Lsn> checkpoint_redo) {
  for (Table& table : tables_) {
    table.recover([&](const Slot& slot) {
      return !(checkpoint_redo && may_be_unsynced(slot, *checkpoint_redo));
    });
  }
  for (auto& guard : guards_.all()) guard = pack(sequence_in(guard), 0);
  for (FileState& file : files_.all()) file.changers = 0;
}

void Index::assume_all_written(Lsn checkpoint_redo) {
  const Lsn latest = raise_to(totals_->latest_redo, checkpoint_redo);
  for (FileState& file : files_.all()) file.written = latest;
}

void Index::keep_only(const std::function<bool(const PageKey&)>& condition) {
  for (Table& table : tables_) {
    table.recover([&](const Slot& slot) { return condition(slot.key()); });
  }
}

}  // namespace cistern::cache
