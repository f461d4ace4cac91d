#pragma once

#include <array>
#include <optional>

#include "pooler/session/session.h"

namespace cistern {

// A complete request that only reads, and needs nothing of its session but the settings. It can
// share a server with others, and can be abandoned or run again with no harm.
struct ShortRead {
  std::string_view bytes;  // a Query, or the messages up to and including a Sync
  std::uint64_t fingerprint = 0;
  // With a named statement: it, and the Bind's fields after the name.
  const std::shared_ptr<Statement>* statement = nullptr;
  std::string_view bind_fields;
};

// The request at the start of `bytes`, if it is one. It borrows from both arguments.
std::optional<ShortRead> find_short_read(const ClientSession& client, std::string_view bytes);

// Brings the client's unnamed statement up to date, once `request` has had `replies`.
void note_short_read(ClientSession& client, std::string_view request, std::string_view replies);

// The fingerprint of `sql`, if it is one statement that surely writes and locks nothing.
std::optional<std::uint64_t> fingerprint_read_only(std::string_view sql);

// Which fingerprints have been seen to be fast. A collision only forgets one.
class Standings {
 public:
  bool is_fast(std::uint64_t key) const {
    const Entry& entry = entries_[key % entries_.size()];
    return entry.key == key && entry.fast_runs == kProof;
  }
  void note(std::uint64_t key, bool fast) {
    Entry& entry = entries_[key % entries_.size()];
    entry = {key, !fast ? 0 : std::min(entry.key == key ? entry.fast_runs + 1 : 1, kProof)};
  }

 private:
  static constexpr int kProof = 8;  // fast runs in a row

  struct Entry {
    std::uint64_t key = 0;
    int fast_runs = 0;
  };
  std::array<Entry, 4093> entries_{};
};

}  // namespace cistern
