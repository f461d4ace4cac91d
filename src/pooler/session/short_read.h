#pragma once

#include <array>
#include <optional>
#include <span>

#include "pooler/catalog/knowledge.h"
#include "pooler/session/session.h"
#include "pooler/wire/time.h"

namespace cistern {

// A complete request that only reads, and needs nothing of its session but the settings. It can
// share a server with others, and can be abandoned or run again with no harm.
struct ShortRead {
  std::string_view bytes;  // a Query, or the messages up to and including a Sync
  std::string_view sql;
  std::uint64_t fingerprint = 0;
  // With a named statement: it, and the Bind's fields after the name.
  const std::shared_ptr<Statement>* statement = nullptr;
  std::string_view bind_fields;

  // Whether it reaches no code in the database, and nothing that depends on the server's past.
  bool is_plain(const SqlEffects& effects, const Knowledge& knowledge,
                const ClientSession& client) const;
};

// The request at the start of `bytes`, if it is one. It borrows from both arguments.
std::optional<ShortRead> find_short_read(const ClientSession& client, std::string_view bytes);

// Brings the client's unnamed statement up to date, once `request` has had `replies`.
void note_short_read(ClientSession& client, std::string_view request, std::string_view replies);

// The fingerprint of `sql`, if it is one statement that surely writes and locks nothing.
std::optional<std::uint64_t> fingerprint_read_only(std::string_view sql);

// Which fingerprints have been seen to be fast. A collision only forgets one.
class ReadHistory {
 public:
  bool is_fast(std::uint64_t key) const {
    const Entry& entry = entries_[key % entries_.size()];
    return entry.key == key && entry.fast_runs == kProof;
  }
  void note(std::uint64_t key, bool fast) {
    Entry& entry = entries_[key % entries_.size()];
    if (entry.key != key) entry = {key};
    entry.fast_runs = fast ? std::min(entry.fast_runs + 1, kProof) : 0;
  }

  // How long a run has lately kept the next request in its pipeline waiting. Needs `is_fast`.
  Duration cost(std::uint64_t key) const { return entries_[key % entries_.size()].cost; }
  void note_cost(std::uint64_t key, Duration took) {
    Entry& entry = entries_[key % entries_.size()];
    if (entry.key == key) entry.cost += (took - entry.cost) / 8;
  }

 private:
  static constexpr int kProof = 8;  // fast runs in a row

  struct Entry {
    std::uint64_t key = 0;
    int fast_runs = 0;
    Duration cost{};
  };
  std::array<Entry, 4093> entries_{};
};

}  // namespace cistern
