// The index's entries, and the choice of which page gives way to which.
#pragma once

#include <span>

#include "cache/store/key.h"

namespace cistern::cache {

// A page can live in any of the kWays slots of one set.
inline constexpr size_t kWays = 32;

enum class SlotState : uint16_t {
  Free,
  Filling,    // Claimed; the page is on its way to the disk.
  Cancelled,  // Overtaken while filling; not reusable until that disk write has ended.
  Valid,
};

enum class Access { Random, Scan };

// What a page may displace.
enum class Admission {
  IfRoom,       // Nothing: it is part of a scan, or in memory anyway.
  SecondTouch,  // The least used page, if this one was turned away recently.
  Always,       // The least used page.
};

constexpr Admission admission_for(Access access) {
  return access == Access::Scan ? Admission::IfRoom : Admission::SecondTouch;
}

// Stored as it is in the index file.
struct Slot {
  uint32_t tablespace;
  uint32_t database;
  uint32_t relation;
  uint32_t block;
  uint32_t checksum;
  uint32_t stamp;  // The redo pointer when the slot was claimed, shortened.
  uint16_t ghost;  // The fingerprint of a page that this set turned away; unrelated to the rest.
  uint16_t fork : 2;
  SlotState state : 2;
  uint16_t usage : 2;
  uint16_t durable : 1;  // Storage is known to have synced this version, whatever `stamp` says.
  uint16_t version : 9;  // Changes whenever the slot is claimed.

  static Slot for_page(const PageKey& key, Admission admission);

  PageKey key() const { return {{tablespace, database, relation, fork}, block}; }
  bool within(const PageKey& first, uint32_t count) const {
    return block - first.block < count && key().fork == first.fork;
  }

  // Begins a new use, for the page that `page` describes.
  void take(const Slot& page, SlotState new_state);
  void touch();
};
static_assert(sizeof(Slot) == 28);

using Set = std::span<Slot, kWays>;

// The Valid or Filling slot that holds `key`, or null.
Slot* find_slot(Set set, const PageKey& key);

bool has_room(Set set);

// Remembers `key`, and returns whether it was remembered already.
bool seen_recently(Set set, const PageKey& key);

// A Free slot, a Valid one to evict, or null if the page stays out.
Slot* choose_slot(Set set, const PageKey& key, Admission admission);

// A Free slot, or one whose page is used less than `page`, or null.
Slot* choose_less_used(Set set, const Slot& page);

}  // namespace cistern::cache
