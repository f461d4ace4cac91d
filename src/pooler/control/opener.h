#pragma once

#include <deque>
#include <set>

#include "pooler/base/ids.h"
#include "pooler/control/shared_limits.h"

namespace cistern {

// Opens servers as the planner says, one at a time for each pool, and remembers how that has gone.
class Opener {
 public:
  Opener(Environment& environment, const ConfigPtr& config, Directory& directory, IdSource& ids,
         Lenders& lenders, SharedLimits& limits, Closer& closer)
      : environment_(environment),
        loop_(environment.control_loop()),
        config_(config),
        directory_(directory),
        ids_(ids),
        lenders_(lenders),
        limits_(limits),
        closer_(closer) {}

  void allow_dials(bool allowed) { dials_allowed_ = allowed; }

  // Opens a server if the pool needs one and may have one.
  void grow(ManagedPool& pool);
  // The same after a permit was given up, for which other pools may have waited.
  void grow_after_others(ManagedPool& pool);
  void request_replication(ManagedPool& pool, ReplicationRequest request);

  // Forgets the pool's failures.
  void start_afresh(ManagedPool& pool);
  // A server that is being dialled is out of date, and its failure will not count.
  void outdate_dial(ManagedPool& pool);
  // Ends a dial to a host that is no longer fit.
  void abandon_unfit_dial(ManagedPool& pool);
  void forget(const ManagedPool& pool) { states_.erase(pool.route()->id); }

  // For the planner.
  PoolFacts facts_of(ManagedPool& pool);
  ShrinkRules shrink_rules_of(ManagedPool& pool);
  bool is_dialling(const Route& route) const;
  Time retry_at(const ManagedPool& pool) { return state_of(pool).retry_at; }

 private:
  struct Dial {
    std::uint64_t id = 0;  // the server's
    std::shared_ptr<Host> host;
    std::size_t host_index = 0;
    std::uint32_t timeline = 0;
    Permit permit;
    std::optional<ReplicationRequest> request;
    bool outdated = false;
    std::stop_source abandon;
  };

  struct State {
    std::optional<Dial> dial;
    std::deque<ReplicationRequest> replication;
    std::size_t next_host = 0;
    std::set<std::size_t> failed_hosts;  // in the present round of dials
    Time retry_at;
    Time down_since = kNever;  // while it waits for a server that has gone down
    Time rebalance_at;
    // What was opened for a stalled listener or a brief pin stays for a moment, so that these do
    // not cost a login each.
    Time unstalling_until;
    int peak_replacements = 0;
    Time peak_at;
  };

  State& state_of(const ManagedPool& pool) { return states_[pool.route()->id]; }
  void add_hosts(PoolFacts& facts, const ManagedPool& pool, const State& state) const;
  int recent_replacements(State& state, int present) const;
  void pass_over_if_shut_out(ManagedPool& pool, const Growth& growth);
  void refuse_if_unchecked(ManagedPool& pool);
  void start_dial(ManagedPool& pool, const Growth& growth);
  void end_dial(ManagedPool& pool, DialResult result);
  static Dial take_dial(State& state);
  void on_dialled(ManagedPool& pool, Dial dial, OpenedServer opened);
  void on_dial_failed(ManagedPool& pool, Dial dial, const DialError& error);
  void on_round_failed(ManagedPool& pool, const DialError& error);

  Environment& environment_;
  Loop& loop_;
  const ConfigPtr& config_;
  Directory& directory_;
  IdSource& ids_;
  Lenders& lenders_;
  SharedLimits& limits_;
  Closer& closer_;
  std::map<std::uint64_t, State> states_;  // by their routes' ids
  bool dials_allowed_ = false;
};

inline constexpr const char* kConfigurationChanged = "database configuration changed";

}  // namespace cistern
