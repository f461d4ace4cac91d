#include "insights/app/token.h"

#include <absl/strings/escaping.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "common/posix/fd.h"
#include "insights/text/encoding.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kShortestToken = 8;

std::string first_line_of(const Fd& file) {
  std::array<char, 65536> buffer;
  std::size_t size = 0;
  // A pipe may give it in pieces.
  for (ssize_t got = 0; (got = read(file.get(), buffer.data() + size, buffer.size() - size)) > 0;) {
    size += got;
  }
  std::string_view bytes(buffer.data(), size);
  TextDecoder decoder(take_signature(bytes));
  const std::string_view text = decoder.decode(bytes, true);
  return std::string(trim_end(text.substr(0, text.find('\n'))));
}

Result<std::string> long_enough(std::string token, std::string_view source) {
  if (token.size() >= kShortestToken) return token;
  return failure(
      fmt::format("the token in {} must have at least {} characters", source, kShortestToken));
}

}  // namespace

Result<std::string> given_token(const std::string& path) {
  if (path.empty()) {
    const char* const variable = std::getenv(kTokenVariable);
    return variable == nullptr || *variable == '\0' ? "" : long_enough(variable, kTokenVariable);
  }
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return failure(fmt::format("cannot read {}: {}", path, std::strerror(errno)));
  return long_enough(first_line_of(file), path);
}

Result<std::string> kept_token(const std::string& path) {
  const auto refuse = [&](std::string_view why) {
    return failure(fmt::format("cannot keep a token in {}: {}; --token-file names one of your own",
                               path, why));
  };
  const Fd file(open(path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  struct stat info{};
  if (!file || fstat(file.get(), &info) != 0) return refuse(std::strerror(errno));
  // In a shared folder, someone else may have put the file there first.
  if (!S_ISREG(info.st_mode) || info.st_uid != geteuid() || (info.st_mode & 0027) != 0) {
    return refuse("other users have access to it, so remove it");
  }
  if (info.st_size > 0) return long_enough(first_line_of(file), path);

  std::array<char, 16> secret{};
  if (RAND_bytes(reinterpret_cast<unsigned char*>(secret.data()), secret.size()) != 1) {
    return refuse("the system gave no random bytes");
  }
  std::string token = absl::BytesToHexString({secret.data(), secret.size()});
  if (dprintf(file.get(), "%s\n", token.c_str()) < 0) return refuse(std::strerror(errno));
  return token;
}

}  // namespace cistern::insights
