#pragma once

#include <optional>
#include <span>
#include <vector>

#include "pooler/cluster/balance.h"
#include "pooler/cluster/host_state.h"
#include "pooler/pool/pool.h"
#include "pooler/pool/quota.h"

namespace cistern {

// Decides which servers to open and close. Every function here is pure: facts and the time go in,
// and a plan comes out, which Opener, Closer and SharedLimits carry out.

// One of a pool's hosts.
struct HostFacts {
  HostUse use;
  Quota budget;
  bool learning_budget = false;  // the one login that is allowed until its size is known is running
};

struct PoolFacts {
  Quota own;
  Quota database;
  Quota user;
  int minimum = 0;
  int reserve = 0;
  Duration reserve_timeout{};
  int pinned = 0;
  int max_pinned = 0;

  Pool::Census census;
  bool listener_stalled = false;  // see Pool::stalls_listener
  bool wants_replication = false;

  bool can_dial = false;  // it is not paused, dialling, or waiting after a failure
  bool balances = false;  // over readers
  bool round_robin = false;
  std::size_t next_host = 0;
  std::vector<HostFacts> hosts;

  int live() const { return own.used - own.closing; }
  // How far pins now let it exceed its size.
  int replacements() const { return std::min(pinned, max_pinned); }
  // A pool of 1 would deadlock if its listener took the only server.
  int room_for_listener() const { return own.cap == 1 ? own.listeners : 0; }
  bool has_room() const { return own.has_room(replacements() + room_for_listener()); }
  // Servers that pins and the listener keep, which do not come back when a transaction ends.
  int kept() const { return pinned + own.listeners; }
  bool wants_server() const { return census.needs_server() || wants_replication; }
};

// Opening

// Where the pool would open its next server; nothing if no host is usable.
std::optional<std::size_t> choose_host(const PoolFacts& pool);

struct Growth {
  enum class Step : std::uint8_t {
    None,
    Open,      // a server on `host`
    MakeRoom,  // in the quota `full`; the pool waits for it, with any others
    NoHost,
  };
  enum class Scope : std::uint8_t { None, Pool, Database, User, Host };
  // For a client that has turned down the servers that the pool has, when it can open no other.
  enum class Replace : std::uint8_t { No, IdleServer, BusyServer };

  Step step = Step::None;
  std::size_t host = 0;
  Scope full = Scope::None;  // with MakeRoom, None means that a host's budget is not known yet
  bool insists = false;      // on room, even from a pool that is using its servers
  bool for_replication = false;
  bool uses_reserve = false;
  bool unstalls_listener = false;  // it goes one over its size for that
  Replace replace = Replace::No;
};
Growth plan_growth(const PoolFacts& pool, Time now);

// A pool has tried every usable host.
struct FailedRound {
  Fault fault = Fault::Other;
  Time down_since = kNever;   // if it is waiting for a server that has gone down
  bool watched = false;       // its hosts are checked
  bool awaits_check = false;  // a host is fit only by a check from before the trouble
  bool has_worked = false;    // one of its hosts has, for some pool
  bool can_serve = false;     // it has a server that works, or is paused
  Duration login_retry{};
  Duration restart_wait{};
};
struct Recovery {
  Time retry_at;
  Time down_since = kNever;
  bool rides_out = false;          // the outage is expected to end, and nobody hears of it
  bool refuses_newcomers = false;  // until `retry_at`
  bool refuses_waiters = false;
};
Recovery plan_recovery(const FailedRound& round, Time now);

// Closing

struct IdleServer {
  std::uint64_t id = 0;
  std::optional<std::size_t> host;  // among its pool's
  Time connected_at;
  Time idle_since;
  bool has_news = false;
};

struct Closing {
  std::uint64_t server = 0;
  const char* reason = nullptr;

  bool operator==(const Closing&) const = default;
};

struct ShrinkRules {
  Duration lifetime{};
  Duration idle_timeout{};
  int allowance = 0;  // beyond its size and reserve, for pins and a listener that it had lately
  bool may_rebalance = false;
};
struct Shrink {
  std::vector<Closing> idle;
  // A pool that is never idle shrinks as its servers come back.
  bool over_limit = false;
  bool rebalances = false;
};
// Applies lifetimes, idle timeouts and lowered limits, and evens out readers. `idle` has the
// longest idle first, here and below.
Shrink plan_shrink(const PoolFacts& pool, const ShrinkRules& rules,
                   std::span<const IdleServer> idle, Time now);

// A pool that has servers under a quota that is full.
struct Holder {
  int servers = 0;    // under that quota
  int returning = 0;  // of all its servers, those that come back when a transaction ends
  std::optional<IdleServer> idlest;
};
struct Eviction {
  std::size_t holder = 0;
  std::optional<std::uint64_t> idle_server;  // or else the next that comes back

  bool operator==(const Eviction&) const = default;
};
// Frees one place. A busy server is taken only if the one who wants the place `insists`, or from a
// holder that has more than `fair_share`.
std::optional<Eviction> plan_eviction(const Quota& quota, std::span<const Holder> holders,
                                      bool insists, std::optional<int> fair_share);

// One pool's part of a host.
struct HostShare {
  int spare = 0;  // above its minimum
  std::vector<IdleServer> idle;
};
struct HostRules {
  int excess = 0;        // over max_connections_percent
  int idle_allowed = 0;  // by max_idle_connections_percent
  Duration idle_delay{};
};
struct Trim {
  std::vector<Closing> idle;
  bool reclaims = false;  // a busy server
};
// One for each share.
std::vector<Trim> plan_trim(const HostRules& rules, std::span<const HostShare> shares, Time now);

}  // namespace cistern
