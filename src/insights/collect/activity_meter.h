#pragma once

#include <cstdint>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "insights/collect/client_directory.h"
#include "insights/collect/culprits.h"
#include "insights/collect/lock_graph.h"
#include "insights/collect/tags.h"

namespace cistern::insights {

// Reads what the server's sessions are doing: their load, and who is to blame for what.
class ActivityMeter {
 public:
  // `clients` must outlive the meter.
  ActivityMeter(const ClientDirectory& clients, bool keep_literals)
      : clients_(clients), keep_literals_(keep_literals) {}

  // Call it once a second. `longest_query` is the server's track_activity_query_size.
  Result<> measure(const Ask& ask, std::size_t longest_query, Sample& sample);

  // The names that poolers have been seen to have for this server.
  const std::set<std::string>& known_as() const { return known_as_; }

 private:
  ByDimension<std::string> place_behind_pooler(const LinksByPooler& links,
                                               const BackendConnection& connection,
                                               Session& session);
  void read_lock_waits(const Ask& ask);
  void read_other_holders(const Ask& ask, std::int64_t now);
  Backend read_backend(const Rows& rows, int row, std::size_t longest_query, std::int64_t now);
  std::string blocker_list() const;

  const ClientDirectory& clients_;
  bool keep_literals_;
  TagReader tags_;
  std::minstd_rand random_{std::random_device()()};
  std::set<std::string> known_as_;

  std::set<std::string> awaited_locks_;  // the types that the last sample saw long waits for
  LockWaits lock_waits_;
  std::int64_t ticks_to_locks_ = 0;

  std::vector<Backend> other_holders_;  // prepared transactions, slots and standbys
  std::map<std::string, std::int64_t> held_since_;
  std::int64_t ticks_to_holders_ = 0;
};

}  // namespace cistern::insights
