#include "pooler/cluster/wal_position.h"

#include <absl/strings/numbers.h>

#include "common/absl_text.h"

namespace cistern {

std::optional<std::uint64_t> parse_wal_position(std::string_view text) {
  const std::size_t slash = text.find('/');
  std::uint32_t high = 0;
  std::uint32_t low = 0;
  if (slash == std::string_view::npos ||
      !absl::SimpleHexAtoi(to_absl(text.substr(0, slash)), &high) ||
      !absl::SimpleHexAtoi(to_absl(text.substr(slash + 1)), &low)) {
    return std::nullopt;
  }
  return std::uint64_t{high} << 32 | low;
}

}  // namespace cistern
