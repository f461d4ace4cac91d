// Counts of reads, in total and by database, relation, query or plan node.
#pragma once

#include <atomic>
#include <optional>

#include "cache/store/key.h"
#include "cache/store/system.h"

namespace cistern::cache {

// In pages and nanoseconds.
struct Usage {
  uint64_t tier_hits = 0;
  uint64_t storage_reads = 0;
  uint64_t os_cache_reads = 0;  // The storage reads that the OS answered from memory.
  uint64_t tier_time = 0;
  uint64_t storage_time = 0;

  Usage& operator+=(const Usage& other) {
    tier_hits += other.tier_hits;
    storage_reads += other.storage_reads;
    os_cache_reads += other.os_cache_reads;
    tier_time += other.tier_time;
    storage_time += other.storage_time;
    return *this;
  }
  bool operator==(const Usage&) const = default;
};

// Lives in zeroed shared memory.
class SharedUsage {
 public:
  void add(const Usage& usage);
  Usage load() const;
  void clear();

 private:
  std::atomic<uint64_t> tier_hits_;
  std::atomic<uint64_t> storage_reads_;
  std::atomic<uint64_t> os_cache_reads_;
  std::atomic<uint64_t> tier_time_;
  std::atomic<uint64_t> storage_time_;
};

// A bounded table in shared memory, in which a key that has not been counted lately gives way to a
// new one. Counting a known key takes no lock.
class Tally {
 public:
  struct Key {
    uint64_t high = 0;
    uint64_t low = 0;

    bool operator==(const Key&) const = default;
  };

  struct Row {
    Key key;
    Usage usage;
  };

  explicit Tally(size_t capacity);
  explicit operator bool() const { return header_ && entries_; }

  void add(const Key& key, const Usage& usage);
  // Removes a key and returns its counts.
  Usage take(const Key& key);
  void clear();

  size_t capacity() const { return entries_.size(); }
  std::optional<Row> row(size_t position) const;

 private:
  struct Header {
    SharedMutex mutex;            // Held to change an entry's key.
    std::atomic<uint64_t> clock;  // Ticks with each new key.
  };

  struct Entry {
    std::atomic<uint64_t> tag;  // The key's hash, or zero if unused.
    std::atomic<uint64_t> last_use;
    Key key;
    SharedUsage usage;
  };

  std::span<Entry> bucket(uint64_t tag) const;
  Entry* find(uint64_t tag) const;
  Entry& insert(uint64_t tag, const Key& key);

  SharedArray<Header> header_;
  SharedArray<Entry> entries_;
};

}  // namespace cistern::cache
