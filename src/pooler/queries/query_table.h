#pragma once

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <memory>
#include <set>

#include "pooler/queries/query_counts.h"
#include "pooler/session/session.h"

namespace cistern {

// A row, with what one worker has counted since it last reported.
struct QueryRecord : QueryRow {
  bool only_begins = false;
  int holders = 0;
};

// Keeps a record in its table. It belongs to that table's thread.
class QueryRef {
 public:
  QueryRef() = default;
  explicit QueryRef(QueryRecord* record) : record_(record) {
    if (record != nullptr) ++record->holders;
  }

  QueryRecord* get() const { return record_.get(); }
  QueryRecord* operator->() const { return get(); }

 private:
  struct LetGo {
    void operator()(QueryRecord* record) const { --record->holders; }
  };
  std::unique_ptr<QueryRecord, LetGo> record_;
};

// The name of a database, ready for finding its records. The name must outlast it.
struct QueryScope {
  explicit QueryScope(std::string_view name);

  std::string_view database;
  std::uint64_t key;
};

// What a blocked statement's client is told.
Refusal block_error(std::uint64_t fingerprint);

// One worker's statistics by query, and its copy of the blocks. It holds only what has happened
// since its last report: the totals are in the QueryLedger, so a query takes no lock.
class QueryTable {
 public:
  using Report = std::vector<QueryRow>;

  // It reports to `overflow` by itself when it has met too many fingerprints.
  void set_overflow(std::function<void(Report)> overflow) { overflow_ = std::move(overflow); }
  // 0 keeps no statistics.
  void set_capacity(std::size_t records) { capacity_ = records; }
  void set_blocks(std::set<std::uint64_t> fingerprints) { blocks_ = std::move(fingerprints); }

  // Whether anything needs to know what a statement is.
  bool is_wanted() const { return capacity_ > 0 || has_blocks(); }
  bool has_blocks() const { return !blocks_.empty(); }
  bool is_blocked(std::uint64_t fingerprint) const { return blocks_.contains(fingerprint); }

  // The record lasts until the next call, or for as long as a QueryRef holds it. A text that was
  // seen lately costs one hash, and only a new fingerprint allocates.
  QueryRecord& identify(const QueryScope& scope, std::string_view sql);
  // The same for a prepared statement, whose text has been hashed already.
  QueryRecord& identify(const QueryScope& scope, const Statement& statement);
  QueryRecord* find(const QueryScope& scope, std::uint64_t fingerprint) const;

  Report take_report();

 private:
  struct Seen {
    std::uint64_t hash = 0;
    QueryRecord* record = nullptr;
  };

  Seen& place_of(std::uint64_t hash) { return seen_[hash % seen_.size()]; }
  QueryRecord& look_up(const QueryScope& scope, std::string_view sql, std::uint64_t hash);
  void make_room();

  std::array<Seen, 1024> seen_{};  // by the hash of a text as it was sent
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<QueryRecord>> records_;
  std::size_t capacity_ = 0;
  std::size_t held_ = 0;  // records that the last clearing had to leave
  std::set<std::uint64_t> blocks_;
  std::function<void(Report)> overflow_;
};

}  // namespace cistern
