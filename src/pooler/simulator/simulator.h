#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>

// Runs the pooler's own code in a world that one number decides: its clients, their requests, every
// delay and every fault. See docs/internals/testing.md.

namespace cistern::simulator {

// What is counted, to show that the runs reach what they are meant to test.
enum class Count : std::uint8_t {
  Replies,
  Servers,
  SharedReads,
  StandbyReads,
  LostTransactions,
  Notifications,
  CatalogQueries,
  HostChecks,
  Timeouts,
  Refusals,
  SlowReads,
  Disconnects,
  ServersKilled,
  Cancels,
  CancelsAtServer,
  Pauses,
  Reloads,
  Promotions,
  ServersCutOff,
  Upgrades,
  LateMoves,
  FailedUpgrades,
  Shed,
  Blocked,
  RoomQueries,
  HeadStarts,
  UndoneHeadStarts,
};
constexpr auto kCountNames = std::to_array<std::string_view>({"replies checked",
                                                              "servers opened",
                                                              "shared reads",
                                                              "reads on standbys",
                                                              "transactions that a failover failed",
                                                              "notifications",
                                                              "catalog queries",
                                                              "host checks",
                                                              "timeouts",
                                                              "other refusals",
                                                              "slow reads",
                                                              "disconnects",
                                                              "servers killed",
                                                              "cancels",
                                                              "cancels at a server",
                                                              "pauses",
                                                              "reloads",
                                                              "promotions",
                                                              "servers cut off",
                                                              "upgrades",
                                                              "upgrades that clients outlasted",
                                                              "failed upgrades",
                                                              "requests shed",
                                                              "requests blocked",
                                                              "questions about max_connections",
                                                              "head starts",
                                                              "head starts undone"});

struct Outcome {
  std::string violation;     // empty if every assertion held
  std::uint64_t digest = 0;  // of every byte that was delivered, and when
  std::array<std::uint64_t, kCountNames.size()> counts{};
};

// The same seed gives the same outcome. With `trace`, writes there what happens.
Outcome simulate(std::uint64_t seed, std::FILE* trace = nullptr);

}  // namespace cistern::simulator
