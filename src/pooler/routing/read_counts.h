#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cistern {

// Why a request of a database with read_from=standbys runs on the writer.
enum class WriterReason : std::uint8_t {
  Write,
  Transaction,
  SessionState,
  HostSpecific,
  UnknownCode,
  Incomplete,
  Chosen,
  NoStandby,
  NoPosition,
  Behind,
  StandbyFailed,
};
constexpr auto kWriterReasonNames = std::to_array<std::string_view>(
    {"write", "transaction", "session_state", "host_specific", "unknown_code", "incomplete",
     "chosen", "no_standby", "no_position", "behind", "standby_failed"});

// Where one pool's requests have gone. Each worker has its own, and they are summed when read.
struct ReadCounts {
  std::map<std::string, std::uint64_t, std::less<>> by_standby;  // host:port
  std::map<std::string, std::uint64_t, std::less<>> by_reason;

  void count_on_standby(std::string_view host) { add(by_standby, host, 1); }
  void count_on_writer(WriterReason reason) {
    add(by_reason, kWriterReasonNames[static_cast<std::size_t>(reason)], 1);
  }
  ReadCounts& operator+=(const ReadCounts& other) {
    for (const auto& [host, count] : other.by_standby) add(by_standby, host, count);
    for (const auto& [reason, count] : other.by_reason) add(by_reason, reason, count);
    return *this;
  }

 private:
  static void add(auto& counts, std::string_view name, std::uint64_t count) {
    const auto found = counts.find(name);
    (found != counts.end() ? found->second : counts[std::string(name)]) += count;
  }
};

}  // namespace cistern
