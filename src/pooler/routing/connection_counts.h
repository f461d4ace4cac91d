#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cistern {

// The step at which a client's login was refused.
enum class LoginFailure : std::uint8_t { Protocol, Authentication, Admission, Server };
constexpr std::array<std::string_view, 4> kLoginFailureNames{"protocol", "authentication",
                                                             "admission", "server"};

// What a worker counts of its clients. Nothing is kept by name: until it has logged in, a client
// can claim any.
struct ClientCounts {
  std::uint64_t accepted = 0;
  std::uint64_t closed = 0;
  std::array<std::uint64_t, kLoginFailureNames.size()> failed_logins{};

  ClientCounts& operator+=(const ClientCounts& other) {
    accepted += other.accepted;
    closed += other.closed;
    for (std::size_t i = 0; i < failed_logins.size(); ++i) {
      failed_logins[i] += other.failed_logins[i];
    }
    return *this;
  }
};

// How a pool's attempts to open a server have ended.
struct ServerCounts {
  std::uint64_t plain = 0;
  std::uint64_t tls = 0;
  std::uint64_t failed = 0;
  bool failing = false;  // the last one failed

  void add(bool opened, bool with_tls) {
    failing = !opened;
    ++(failing ? failed : with_tls ? tls : plain);
  }
};

}  // namespace cistern
