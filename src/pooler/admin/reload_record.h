#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cistern {

// What is read again: everything by RELOAD, and the others when they change on disk.
enum class Reloaded : std::uint8_t { Everything, Users, Certificates };
constexpr std::array<std::string_view, 3> kReloadedNames{"configuration", "user_list",
                                                         "certificates"};

struct ReloadRecord {
  std::uint64_t failures = 0;
  bool failing = false;  // the last attempt did
};
using ReloadRecords = std::array<ReloadRecord, kReloadedNames.size()>;

}  // namespace cistern
