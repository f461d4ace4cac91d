#pragma once

#include <optional>
#include <vector>

#include "pooler/cluster/host_state.h"
#include "pooler/config/keywords.h"

namespace cistern {

// Decides which of a database's hosts may have its work. Only these hosts are compared: a restored
// copy in another entry may well be on a higher timeline.
class HostGroup {
 public:
  enum class Fitness : std::uint8_t {
    Fit,
    Undecided,  // until more checks have answered: no new connections, but those it has stay
    Unfit,      // no new work, but what runs may finish
    Lagging,    // likewise
    Deposed,    // another host is the writer: its connections must end now
    Lost,       // likewise, because it is out of reach
  };

  // What is known of a standby beyond the timeline that it shows.
  struct Lineage {
    std::uint32_t follows = 0;        // a timeline
    std::uint32_t diverged_from = 0;  // one whose writer never had some of this standby's WAL
    Time since;  // the standby's `role_since`; it may have been rebuilt while it was down
  };
  // What it has concluded, which a live upgrade carries.
  struct Memory {
    std::vector<Fitness> fitness;
    std::vector<Lineage> lineages;
    std::optional<std::size_t> writer;
    std::uint32_t writer_timeline = 0;
  };
  Memory memory() const { return {fitness_, lineages_, writer_, writer_timeline_}; }
  // Returns false, and changes nothing, if it is not about as many hosts.
  bool restore(Memory memory);

  // The states must outlive the group. Every host is fit for a target of `Any`.
  HostGroup(TargetSessionAttrs target, std::vector<const HostState*> hosts);

  // Follows the states. Returns whether a host's fitness, or the writer's timeline, has changed.
  bool update(Duration max_lag);

  Fitness fitness(std::size_t host) const { return fitness_[host]; }
  bool any_fit() const;
  std::optional<Duration> lag(std::size_t host) const;
  // Whether it is a standby that is not known to follow the latest timeline.
  bool left_behind(std::size_t host) const;

  // Whether the host is a copy of the writer's database. With no writer, any is taken to be.
  bool follows_writer(std::size_t host) const;
  std::uint32_t writer_timeline() const { return writer_timeline_; }  // 0 if unknown

  TargetSessionAttrs target() const { return target_; }
  bool wants_writer() const;
  bool wants_readers() const { return target_ != TargetSessionAttrs::Any && !wants_writer(); }

 private:
  std::uint32_t latest_timeline(std::int64_t system) const;
  void trace_lineage(std::size_t index);
  bool superseded(const HostState& host) const;
  bool can_write(const HostState& host) const;
  bool confirmed(const HostState& claimant) const;
  std::optional<std::size_t> elect() const;
  Fitness writer_fitness(std::size_t index) const;
  Fitness reader_fitness(std::size_t index, Duration max_lag) const;

  TargetSessionAttrs target_;
  std::vector<const HostState*> hosts_;
  std::vector<Fitness> fitness_;
  std::optional<std::size_t> writer_;
  std::uint32_t writer_timeline_ = 0;
  std::vector<Lineage> lineages_;
};

}  // namespace cistern
