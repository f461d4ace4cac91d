#pragma once

#include "pooler/backend/internal_query.h"
#include "pooler/base/lifetime.h"

namespace cistern {

// Asks one pool's writer, for one worker, how far a standby must have replayed to have every
// commit.
class WriterPosition {
 public:
  WriterPosition(Lender& lender, Route& route) : lender_(lender), route_(route) {}

  bool asking() const { return asking_; }
  // The answer covers every commit that has been acknowledged by now. It is nothing if the writer
  // cannot be asked, or is not on `timeline`.
  void ask(std::uint32_t timeline, Callback<std::optional<std::uint64_t>> done);
  // The last answer, if it covers every commit that this process has acknowledged.
  std::optional<std::uint64_t> covering_own_commits() const;
  void forget() { last_.reset(); }

 private:
  struct Sample {
    std::uint64_t position;
    std::string snapshot;
    Time asked_at;
    std::uint64_t writes;  // see Directory::writes
  };
  std::optional<Sample> read(const QueryAnswer& answer, std::uint32_t timeline, Time asked_at,
                             std::uint64_t writes) const;

  Lender& lender_;
  Route& route_;
  std::optional<Sample> last_;
  bool asking_ = false;
  Lifetime lifetime_;
};

// Asks a standby how far it has replayed, and notes that in this worker's shard of its route.
void ask_replay_position(Lender& lender, const RoutePtr& standby, Task done);

// Whether a standby's server is known to show all up to `position`, of which 0 asks nothing. If
// that cannot be told, what was known is dropped, so that the standby is asked again.
bool has_replayed(Server& server, std::uint64_t position);

}  // namespace cistern
