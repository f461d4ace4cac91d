#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace cistern {

// Reads PostgreSQL's text for a position in the WAL, such as 16/B374D848.
std::optional<std::uint64_t> parse_wal_position(std::string_view text);

// The position that a standby has reached once it has replayed all that lies before the writer's
// insert position. That one lies after a page's header, which replay passes only with the next
// record. No record is short enough to begin and end within a header's length.
constexpr std::uint64_t replay_target(std::uint64_t insert_position) {
  constexpr std::uint64_t kPage = 8192;
  constexpr std::uint64_t kLongestHeader = 40;
  const std::uint64_t offset = insert_position % kPage;
  return offset <= kLongestHeader ? insert_position - offset : insert_position;
}

}  // namespace cistern
