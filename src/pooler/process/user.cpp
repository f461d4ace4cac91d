#include "pooler/process/user.h"

#include <fmt/core.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <vector>

namespace cistern {

std::expected<void, std::string> switch_user(const std::string& name) {
  const auto failure = [&](std::string_view why) {
    return std::unexpected(fmt::format("cannot switch to user {}: {}", name, why));
  };
  std::vector<char> strings(1024);
  passwd entry{};
  passwd* found = nullptr;
  while (getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found) == ERANGE) {
    strings.resize(2 * strings.size());
  }
  if (found == nullptr) return failure("no such user");
  if (getuid() == entry.pw_uid && geteuid() == entry.pw_uid) return {};

  // Groups first: once the uid has changed they no longer can.
  if (initgroups(name.c_str(), entry.pw_gid) != 0 ||
      setresgid(entry.pw_gid, entry.pw_gid, entry.pw_gid) != 0 ||
      setresuid(entry.pw_uid, entry.pw_uid, entry.pw_uid) != 0) {
    return failure(std::strerror(errno));
  }
  return {};
}

}  // namespace cistern
