#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace cistern::insights {

// What load can be split and filtered by. The stored format depends on this order. Wait is last
// because every other dimension is also stored paired with it.
enum class Dimension : std::uint8_t { Sql, User, Host, Application, Database, Tag, Wait };
inline constexpr std::array<std::string_view, 7> kDimensionNames = {
    "sql", "user", "host", "application", "database", "tag", "wait"};
inline constexpr std::size_t kDimensions = kDimensionNames.size();
inline constexpr std::size_t kPairedDimensions = kDimensions - 1;

// One value for each dimension.
template <typename T>
struct ByDimension : std::array<T, kDimensions> {
  using std::array<T, kDimensions>::operator[];
  T& operator[](Dimension which) { return (*this)[static_cast<std::size_t>(which)]; }
  const T& operator[](Dimension which) const { return (*this)[static_cast<std::size_t>(which)]; }
};

// The number under which a history file keeps a piece of text.
using NameId = std::uint32_t;

// Waits are named "Class:Event". These two are ours.
inline constexpr std::string_view kCpuWait = "CPU";
inline constexpr std::string_view kPoolerWait = "Pooler:WaitingForServer";

// Stands for what a pooler does not tell of a client that waits.
inline constexpr std::string_view kUntold = "(waiting in the pooler)";

// A session's name under Tag is all of its statement's tags, each "key=value" on a line.
inline constexpr char kTagSeparator = '\n';
inline constexpr std::string_view kNoTags = "(no tags)";

}  // namespace cistern::insights
