#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/pool/intrusive_list.h"
#include "pooler/wire/time.h"

namespace cistern {

struct Waiter;

using Seconds = std::chrono::duration<double>;

// Which group a request belongs to, and that group's rules. The texts are borrowed.
struct GroupSpec {
  std::uint64_t key = 0;  // a hash of the two names
  std::string_view application;
  std::string_view class_name;
  int weight = 1;
  int max_servers = 0;  // 0 is unlimited
  bool warns = false;   // passing `max_servers` is only noted
};

// What a group has done since it was formed.
struct GroupTotals {
  std::uint64_t served = 0;    // requests that were lent a server
  std::uint64_t delayed = 0;   // those of them that had to queue
  std::uint64_t finished = 0;  // and those that have given it back, and had not timed out
  Seconds server_time{};
  Seconds wait_time{};

  GroupTotals& operator+=(const GroupTotals& other) {
    served += other.served;
    delayed += other.delayed;
    finished += other.finished;
    server_time += other.server_time;
    wait_time += other.wait_time;
    return *this;
  }
};

// What any thread may count against a group that it waits in or has a server of.
struct GroupIncidents {
  std::atomic<std::uint64_t> errors{0};  // that the server gave
  std::atomic<std::uint64_t> shed{0};
  std::atomic<std::uint64_t> warnings{0};
};

// The requests to one pool that share its servers as one: an application's, or a class's. The
// pool's lock guards it, but for the names and incidents of one that the caller waits in or has a
// server of.
struct Group {
  explicit Group(int workers) : queues(workers) {}

  std::uint64_t key = 0;
  std::string application;
  std::string class_name;
  int weight = 1;
  int max_servers = 0;
  bool warns = false;

  std::vector<IntrusiveList<Waiter>> queues;  // by worker
  int waiting = 0;
  int held = 0;  // servers
  GroupTotals totals;
  GroupIncidents incidents;

  // FairShare's own.
  struct Usage {
    Seconds service{};  // its server time over its weight, on a scale that all groups share
    Seconds ages{};     // of its present loans, summed
    Time counted_at;    // up to when those two and `server_time` have been counted
    Seconds typical = Seconds::max();  // the length of its recent loans; the maximum until one ends
    Time asked_at;
    Time queued_at;      // when it last asked while it had no waiter
    Time progress_at;    // when it last got or returned a server, or began to wait
    bool stuck = false;  // it holds a server that it is not using

    // Over a window of time, and the one before it.
    struct Recent {
      int demand = 0;                    // the most servers that it wanted at once
      Seconds typical = Seconds::max();  // the least
    } recent, earlier;
    Time window_end;
  } usage;

  // How many more servers its class lets it have, of the `wanted`.
  int room_for(int wanted) const {
    return max_servers == 0 || warns ? wanted : std::clamp(max_servers - held, 0, wanted);
  }
};

// Who has a server, and since when.
struct Loan {
  Group* group = nullptr;  // null while it is nobody's, or the pooler's own
  Time since;
  int requests = 0;
  bool used = false;  // for a client's request; only then does its length say anything
};

}  // namespace cistern
