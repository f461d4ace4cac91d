#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>

namespace cistern {

// The type bytes of the messages that a client sends.
namespace frontend {
constexpr char kBind = 'B';
constexpr char kClose = 'C';
constexpr char kCopyData = 'd';
constexpr char kCopyDone = 'c';
constexpr char kCopyFail = 'f';
constexpr char kDescribe = 'D';
constexpr char kExecute = 'E';
constexpr char kFlush = 'H';
constexpr char kFunctionCall = 'F';
constexpr char kParse = 'P';
constexpr char kPassword = 'p';
constexpr char kQuery = 'Q';
constexpr char kSync = 'S';
constexpr char kTerminate = 'X';
}  // namespace frontend

// The type bytes of the messages that a server sends.
namespace backend {
constexpr char kAuthentication = 'R';
constexpr char kBackendKeyData = 'K';
constexpr char kBindComplete = '2';
constexpr char kCloseComplete = '3';
constexpr char kCommandComplete = 'C';
constexpr char kCopyBothResponse = 'W';
constexpr char kCopyInResponse = 'G';
constexpr char kDataRow = 'D';
constexpr char kEmptyQuery = 'I';
constexpr char kError = 'E';
constexpr char kFunctionResult = 'V';
constexpr char kNegotiateVersion = 'v';
constexpr char kNoData = 'n';
constexpr char kNotice = 'N';
constexpr char kNotification = 'A';
constexpr char kParameterDescription = 't';
constexpr char kParameterStatus = 'S';
constexpr char kParseComplete = '1';
constexpr char kPortalSuspended = 's';
constexpr char kReady = 'Z';
constexpr char kRowDescription = 'T';
}  // namespace backend

// The first field of an Authentication message.
enum class AuthCode : std::uint32_t {
  Ok = 0,
  Cleartext = 3,
  Md5 = 5,
  Sasl = 10,
  SaslContinue = 11,
  SaslFinal = 12,
};

constexpr std::size_t kHeaderSize = 5;

inline std::uint32_t load_u32(const char* bytes) {
  std::uint32_t value = 0;
  __builtin_memcpy(&value, bytes, sizeof value);
  return __builtin_bswap32(value);
}

// As much of one message as has arrived. It borrows from the bytes that it was found in.
struct Message {
  char type;
  std::size_t size;        // as its header states, with the header
  std::string_view bytes;  // from the header on, at most `size`

  bool whole() const { return bytes.size() == size; }
  std::string_view body() const { return bytes.substr(std::min(kHeaderSize, bytes.size())); }
  // Whether the stated length is one that the protocol allows. Check this first.
  bool valid() const { return size >= kHeaderSize && size <= 0x8000'0000U; }
};

// The message at the start of `bytes`, or nothing until its header has arrived.
inline std::optional<Message> peek_message(std::string_view bytes) {
  if (bytes.size() < kHeaderSize) return std::nullopt;
  const std::size_t size = std::size_t{load_u32(bytes.data() + 1)} + 1;
  return Message{bytes[0], size, bytes.substr(0, size)};
}

// Removes the first message from `bytes` if it is valid and whole.
inline std::optional<Message> take_message(std::string_view& bytes) {
  const auto message = peek_message(bytes);
  if (!message || !message->valid() || !message->whole()) return std::nullopt;
  bytes.remove_prefix(message->size);
  return message;
}

// Reads a message's fields. Past the end it gives zeros and empty text, and `ok` turns false.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }

  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) return fail();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::uint32_t u32() { return number(4); }
  std::uint16_t u16() { return static_cast<std::uint16_t>(number(2)); }
  char byte() { return static_cast<char>(number(1)); }

  // A string ended by a zero byte.
  std::string_view text() {
    const std::size_t length = rest_.find('\0');
    return length == std::string_view::npos ? fail() : bytes(length + 1).substr(0, length);
  }

  // A column or parameter: its length, then its bytes. Nothing stands for NULL.
  std::optional<std::string_view> value() {
    const std::uint32_t length = u32();
    if (length == 0xffff'ffffU) return std::nullopt;
    return bytes(length);
  }

 private:
  std::uint32_t number(std::size_t width) {
    std::uint32_t result = 0;
    for (const char c : bytes(width)) result = result << 8 | static_cast<unsigned char>(c);
    return result;
  }
  std::string_view fail() {
    ok_ = false;
    rest_ = {};
    return {};
  }

  std::string_view rest_;
  bool ok_ = true;
};

// One field of an ErrorResponse or NoticeResponse: 'S' severity, 'C' SQLSTATE, 'M' message.
std::string_view error_field(std::string_view body, char field);

// Whether the server closes the connection after this ErrorResponse.
bool is_fatal(std::string_view error_body);

}  // namespace cistern
