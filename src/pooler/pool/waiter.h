#pragma once

#include <atomic>
#include <cstdint>

#include "pooler/pool/group.h"

namespace cistern {

// What a pool knows of a server. While the server is idle, the pool's lock guards these.
struct PooledServer {
  PooledServer* list_before = nullptr;
  PooledServer* list_after = nullptr;
  std::uint64_t id = 0;
  std::uint64_t settings_hash = 0;
  Time idle_since;
  bool awaited = false;          // its last client may come back for currval or lastval
  bool has_definitions = false;  // of custom settings, which some requests must not find
  bool stays_idle = false;       // its last use does not count as one
  // Any thread may set this static text; the server is then closed instead of being used again.
  std::atomic<const char*> close_reason{nullptr};
  // Where a pool balances over readers: how many such servers of this one's host are not idle.
  std::atomic<int>* host_load = nullptr;
  Loan loan;
  // Since when a client has had it and has left it nothing to do.
  std::atomic<Time> unused_since{kNever};

  void count_as_busy(int change) const {
    if (host_load != nullptr) host_load->fetch_add(change, std::memory_order_relaxed);
  }
};

// One who wants a server. It belongs to one worker, and must stay put while it is queued.
struct Waiter {
  enum class Place : std::uint8_t { None, Waiting, Promised };
  Waiter* list_before = nullptr;
  Waiter* list_after = nullptr;
  Time since;
  std::uint16_t worker_index = 0;
  std::uint16_t requests = 1;  // that it will send down the server, for different clients
  Place place = Place::None;
  bool listens = false;           // for notifications
  bool takes_head_start = false;  // it is a client, and will link the server at once
  // The pool sets these three. A null group is the pooler's own work.
  bool urgent = false;
  bool over_limit = false;  // its server is one more than a class that only warns would allow
  Group* group = nullptr;
  // Set if only some servers will do. Any thread may call it, under the pool's lock.
  bool (*picks)(const Waiter&, const PooledServer&) = nullptr;

  bool accepts(const PooledServer& server) const {
    return picks == nullptr || picks(*this, server);
  }
};

}  // namespace cistern
