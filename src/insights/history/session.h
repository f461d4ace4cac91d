#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/dimension.h"

// Single sessions are kept only while they block, are blocked, or do other harm.
namespace cistern::insights {

// What a session is blamed for. The numbers are stored.
enum class Blame : std::uint8_t { None = 0, Blocking = 1, IdleTransaction = 2, HoldingVacuum = 3 };

// After an error, until the client rolls back. Outside a savepoint the server then gives no
// xact_start.
inline constexpr std::string_view kFailedTransaction = "idle in transaction (aborted)";

// The states of what can do a session's harm without being one.
inline constexpr std::string_view kPreparedTransaction = "prepared transaction";
inline constexpr std::string_view kReplicationSlot = "replication slot";

struct SessionFigures {
  Blame blame = Blame::None;
  std::int64_t seen = 0;  // on our clock
  std::int64_t pid = 0;   // negative for a prepared transaction, and 0 for a slot
  // When its transaction began (or failed), or else the session, on the server's clock.
  std::int64_t started = 0;
  std::int64_t transaction_seconds = -1;  // -1 outside a transaction
  std::int64_t state_seconds = 0;         // in its present state or, if blocked, in its wait
  std::int64_t xid_age = 0;               // of the oldest transaction that it keeps from vacuum
  std::int64_t victims = 0;               // the sessions that wait for it, directly or not
  std::vector<std::int64_t> blocked_by;
};

template <typename Name>
struct BasicSession : SessionFigures {
  ByDimension<Name> names{};
  Name state{};
  Name handle{};  // the name of the prepared transaction or slot

  // This session with every name converted.
  template <typename Convert>
  auto renamed(Convert convert) const {
    BasicSession<std::decay_t<decltype(convert(state))>> result{*this};
    for (std::size_t i = 0; i < kDimensions; ++i) result.names[i] = convert(names[i]);
    result.state = convert(state);
    result.handle = convert(handle);
    return result;
  }
};

using Session = BasicSession<std::string>;
using StoredSession = BasicSession<NameId>;

}  // namespace cistern::insights
