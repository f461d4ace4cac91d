#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include "pooler/wire/buffer.h"
#include "pooler/wire/message.h"

namespace cistern {

// Appends one message to a buffer, and fills in its length when it goes out of scope:
//
//   Writer(out, frontend::kQuery).text(sql);
class Writer {
 public:
  // A type of zero writes no type byte, as for a startup packet.
  Writer(Buffer& out, char type) : out_(out), start_(out.size() + (type != '\0' ? 1 : 0)) {
    if (type != '\0') byte(type);
    u32(0);
  }
  Writer(const Writer&) = delete;
  ~Writer() {
    const std::uint32_t length = __builtin_bswap32(out_.size() - start_ + promised_);
    std::memcpy(out_.data() + start_, &length, sizeof length);
  }

  Writer& bytes(std::string_view raw) {
    out_.append(raw);
    return *this;
  }
  Writer& byte(char value) { return bytes({&value, 1}); }
  Writer& u16(std::uint16_t value) { return as_stored(__builtin_bswap16(value)); }
  Writer& u32(std::uint32_t value) { return as_stored(__builtin_bswap32(value)); }
  Writer& text(std::string_view value) { return bytes(value).byte('\0'); }
  Writer& value(std::string_view raw) { return u32(raw.size()).bytes(raw); }
  Writer& null() { return u32(0xffff'ffffU); }

  // Counts `count` bytes that the caller appends later as part of this message.
  Writer& promise(std::size_t count) {
    promised_ += count;
    return *this;
  }

 private:
  template <typename Integer>
  Writer& as_stored(Integer value) {
    return bytes({reinterpret_cast<const char*>(&value), sizeof value});
  }

  Buffer& out_;
  std::size_t start_;
  std::size_t promised_ = 0;
};

// A message with no body.
inline void write_empty(Buffer& out, char type) { const Writer message(out, type); }

namespace sqlstate {
constexpr std::string_view kSuccess = "00000";
constexpr std::string_view kConnectionFailure = "08006";
constexpr std::string_view kProtocolViolation = "08P01";
constexpr std::string_view kFeatureNotSupported = "0A000";
constexpr std::string_view kFailedTransaction = "25P02";
constexpr std::string_view kUnknownStatement = "26000";
constexpr std::string_view kInsufficientPrivilege = "42501";
constexpr std::string_view kUndefinedObject = "42704";
constexpr std::string_view kInsufficientResources = "53000";
constexpr std::string_view kOutOfMemory = "53200";
constexpr std::string_view kProgramLimitExceeded = "54000";
constexpr std::string_view kNotInPrerequisiteState = "55000";
constexpr std::string_view kLockNotAvailable = "55P03";
constexpr std::string_view kQueryCanceled = "57014";
constexpr std::string_view kConfigFileError = "F0000";
}  // namespace sqlstate

// `severity` is ERROR or FATAL.
void write_error(Buffer& out, std::string_view severity, std::string_view code,
                 std::string_view text);
void write_notice(Buffer& out, std::string_view text, std::string_view detail = {});
void write_ready(Buffer& out, char status);
void write_parameter_status(Buffer& out, std::string_view name, std::string_view value);
void write_authentication(Buffer& out, AuthCode code, std::string_view data = {});

}  // namespace cistern
