#pragma once

#include <string>

#include "pooler/routing/batch_facts.h"

namespace cistern {

// A read-only transaction at READ COMMITTED that runs on a standby. Each of its statements has a
// snapshot of its own, so it can go on elsewhere between any two, once what shapes it has run
// there.
class StandbyTransaction {
 public:
  bool is_open() const { return !opening_.empty(); }
  bool has_room_for(const BatchFacts& batch) const {
    return opening_.size() + batch.controls.size() <= kLongest;
  }

  // The batch has ended, with this status in its ReadyForQuery.
  void note(const BatchFacts& batch, char status);
  // Ends it here, and has the client begin it again on its next server.
  void hand_to(ClientSession& client);
  void clear() { opening_.clear(); }

 private:
  static constexpr std::size_t kLongest = 8 << 10;

  std::string opening_;
  bool has_read_ = false;
  bool failed_ = false;
};

}  // namespace cistern
