#include "pooler/log/line.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "pooler/config/text.h"

namespace cistern {
namespace {

using namespace std::string_view_literals;

constexpr std::array<std::string_view, 5> kLevelTags{"FATAL", "ERROR", "WARNING", "LOG", "DEBUG"};
constexpr std::array<std::string_view, 5> kJsonLevels{"fatal", "error", "warning", "info", "debug"};
constexpr std::string_view kJsonStart = R"({"level":")";

// Converting a time takes the C library's time zone lock, so a thread does it once a second.
struct PrefixCache {
  std::time_t second = -1;
  int pid = 0;
  std::array<char, 64> text{};
  std::size_t size = 0;
};

void append_prefix(LogLine& out, std::chrono::system_clock::time_point time, int pid) {
  constexpr std::size_t kMillisecondsAt = sizeof "2026-12-25 06:33:37." - 1;
  thread_local PrefixCache cache;
  const auto total = std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
  const std::time_t second = total / 1000;
  if (second != cache.second || pid != cache.pid) {
    std::tm parts{};
    localtime_r(&second, &parts);
    char* text = cache.text.data();
    const std::size_t size = std::strftime(text, 48, "%Y-%m-%d %H:%M:%S.000 %Z", &parts);
    cache.size = fmt::format_to(text + size, " [{}] ", pid) - text;
    cache.second = second;
    cache.pid = pid;
  }
  cache.text[kMillisecondsAt] = static_cast<char>('0' + total / 100 % 10);
  cache.text[kMillisecondsAt + 1] = static_cast<char>('0' + total / 10 % 10);
  cache.text[kMillisecondsAt + 2] = static_cast<char>('0' + total % 10);
  out.append(std::string_view(cache.text.data(), cache.size));
}

// The length of the control character or Unicode line break that starts `text`, or 0.
std::size_t control_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x20 || first == 0x7f) return 1;
  if (first == 0xc2 && text.size() > 1 && (text[1] & 0xe0) == 0x80) return 2;
  return text.starts_with("\u2028") || text.starts_with("\u2029") ? 3 : 0;
}

void append_escape(LogLine& out, unsigned char byte) {
  switch (byte) {
    case '\n': out.append("\\n"sv); break;
    case '\r': out.append("\\r"sv); break;
    case '\t': out.append("\\t"sv); break;
    default: fmt::format_to(fmt::appender(out), "\\x{:02x}", byte);
  }
}

void append_escaped(LogLine& out, std::string_view text) {
  while (true) {
    const std::size_t printable =
        std::ranges::find_if(text, [](unsigned char c) { return c < 0x20 || c > 0x7e; }) -
        text.begin();
    out.append(text.substr(0, printable));
    text.remove_prefix(printable);
    if (text.empty()) return;

    const std::size_t control = control_length(text);
    if (control == 0) out.push_back(text[0]);
    for (const char byte : text.substr(0, control)) append_escape(out, byte);
    text.remove_prefix(std::max<std::size_t>(control, 1));
  }
}

// Never in the middle of a UTF-8 character.
std::string_view cut_to_limit(std::string_view text) {
  if (text.size() <= kMaxLogText) return text;
  std::size_t size = kMaxLogText;
  while (size > kMaxLogText - 3 && (text[size] & 0xc0) == 0x80) --size;
  return text.substr(0, size);
}

// For text without control characters.
void append_json_text(LogLine& out, std::string_view text) {
  for (const char c : text::as_utf8(text)) {
    if (c == '"' || c == '\\') out.push_back('\\');
    out.push_back(c);
  }
}

void append_message(LogLine& out, std::string_view text) {
  append_escaped(out, cut_to_limit(text));
  if (text.size() > kMaxLogText) out.append("..."sv);
}

}  // namespace

void append_json_line(LogLine& out, std::chrono::system_clock::time_point time, int pid,
                      LogLevel level, std::string_view text) {
  const auto total = std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
  fmt::format_to(fmt::appender(out), R"({}{}","time":"{:%FT%T}.{:03}Z","pid":{},"message":")",
                 kJsonStart, kJsonLevels[static_cast<std::size_t>(level)],
                 fmt::gmtime(static_cast<std::time_t>(total / 1000)), total % 1000, pid);
  LogLine message;
  append_message(message, text);
  append_json_text(out, {message.data(), message.size()});
  out.append("\"}\n"sv);
}

void append_log_line(LogLine& out, std::chrono::system_clock::time_point time, int pid,
                     LogLevel level, std::string_view text) {
  append_prefix(out, time, pid);
  out.append(kLevelTags[static_cast<std::size_t>(level)]);
  out.push_back(' ');
  append_message(out, text);
  out.push_back('\n');
}

LogLineParts split_log_line(std::string_view line) {
  if (line.starts_with(kJsonStart)) {
    std::string_view rest = line.substr(kJsonStart.size());
    const auto* level = std::ranges::find(kJsonLevels, text::take_until(rest, "\""));
    return {static_cast<LogLevel>(level - kJsonLevels.begin()), line};
  }
  line.remove_prefix(line.find("] ") + 2);
  const std::size_t space = line.find(' ');
  const auto level = std::ranges::find(kLevelTags, line.substr(0, space)) - kLevelTags.begin();
  return {static_cast<LogLevel>(level), line.substr(space + 1)};
}

}  // namespace cistern
