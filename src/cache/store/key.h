// Names for the pages of a PostgreSQL cluster.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace cistern::cache {

inline constexpr size_t kPageSize = 8192;
inline constexpr uint32_t kSegmentPages = 131072;
inline constexpr uint32_t kForkCount = 4;

// A position in the write-ahead log.
using Lsn = uint64_t;
inline constexpr Lsn kLsnAlignment = 8;

// One fork (main, free space map, visibility map or init) of one relation.
struct Fork {
  uint32_t tablespace = 0;
  uint32_t database = 0;
  uint32_t relation = 0;
  uint32_t number = 0;

  auto operator<=>(const Fork&) const = default;
};

// One file: up to kSegmentPages of a fork.
struct Segment {
  Fork fork;
  uint32_t number = 0;

  auto operator<=>(const Segment&) const = default;
};

struct PageKey {
  Fork fork;
  uint32_t block = 0;

  Segment segment() const { return {fork, block / kSegmentPages}; }
  PageKey operator+(size_t pages) const { return {fork, block + static_cast<uint32_t>(pages)}; }
  auto operator<=>(const PageKey&) const = default;
};

// Consecutive pages of one segment.
struct PageRun {
  PageKey first;
  uint32_t count = 0;

  bool operator==(const PageRun&) const = default;
};

// There are two files of pages, each with its table of slots. One is empty, except during a resize.
using Side = uint8_t;

constexpr Side other(Side side) { return side ^ 1; }

// One use of one slot.
struct Location {
  uint64_t position = 0;  // In pages from the start of the file.
  uint32_t checksum = 0;
  uint16_t version = 0;
  Side side = 0;

  bool follows(const Location& first, size_t distance) const {
    return side == first.side && position == first.position + distance;
  }
  bool operator==(const Location&) const = default;
};

constexpr PageKey first_page(const Segment& segment) {
  return {segment.fork, segment.number * kSegmentPages};
}

// Stored indexes depend on these hashes: changing one needs a new kFormatVersion.
constexpr uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t bits = (seed ^ value) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 32)) * 0xd6e8feb86659fd93U;
  return bits ^ (bits >> 32);
}

constexpr uint64_t pack(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

constexpr uint64_t hash(const Fork& fork) {
  return mix(mix(0, pack(fork.tablespace, fork.database)), pack(fork.relation, fork.number));
}
constexpr uint64_t hash(const Segment& segment) { return mix(hash(segment.fork), segment.number); }
constexpr uint64_t hash(const PageKey& key) { return mix(hash(key.fork), key.block); }

// Consecutive blocks go to consecutive sets, so a large relation fills all sets evenly.
constexpr uint64_t set_of(const PageKey& key, uint64_t set_count) {
  return (hash(key.fork) % set_count + key.block) % set_count;
}

}  // namespace cistern::cache
