#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

// Runs the session, pool and cluster code in a world that one number decides: its clients, their
// requests, every delay and every fault. See docs/testing.md.

namespace cistern::simulator {

// What is counted, to show that the runs reach what they are meant to test.
enum class Count : std::uint8_t {
  Replies,
  ChangesOfClient,
  Waits,
  WaitTimeouts,
  Pins,
  SlowReads,
  Disconnects,
  ServersLost,
  CancelsAtServer,
  CancelsAtPooler,
  Pauses,
  Reloads,
  Promotions,
  ServersCutOff,
};
constexpr std::array<std::string_view, 14> kCountNames{"replies checked",
                                                       "changes of client",
                                                       "waits",
                                                       "wait timeouts",
                                                       "pins",
                                                       "slow reads",
                                                       "disconnects",
                                                       "servers lost",
                                                       "cancels at a server",
                                                       "cancels at the pooler",
                                                       "pauses",
                                                       "reloads",
                                                       "promotions",
                                                       "servers cut off"};

struct Outcome {
  std::string violation;     // empty if every assertion held
  std::uint64_t digest = 0;  // of every byte that was delivered, and when
  std::array<std::uint64_t, kCountNames.size()> counts{};
};

// The same seed gives the same outcome. With `trace`, writes there what happens.
Outcome simulate(std::uint64_t seed, std::FILE* trace = nullptr);

}  // namespace cistern::simulator
