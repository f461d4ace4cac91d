#include "insights/logs/csv_format.h"

#include <algorithm>

#include "insights/logs/postgres_message.h"
#include "insights/logs/scan.h"
#include "insights/logs/severity.h"

namespace cistern::insights {
namespace {

enum CsvColumn : std::uint8_t {
  LogTime = 0,
  UserName = 1,
  DatabaseName = 2,
  ProcessId = 3,
  ConnectionFrom = 4,
  ErrorSeverity = 11,
  Message = 13,
  Context = 18,
  ApplicationName = 22,
};

// Connection messages are short, so a longer record need not be kept whole.
constexpr std::size_t kLongestCsvEvent = 16384;

bool has_odd_quotes(std::string_view text) { return std::ranges::count(text, '"') % 2 == 1; }

// What follows the time that starts a record, or 0. A spreadsheet may have changed the comma.
char separator_of(std::string_view line) {
  take(line, "\"");
  if (line.size() < 40 || line[4] != '-' || line[13] != ':' || !is_digit(line[0])) return 0;
  for (const char c : line.substr(19, 14)) {
    if (c == '[') break;  // the usual log_line_prefix
    if (c == ',' || c == ';' || c == '\t') return c;
  }
  return 0;
}

}  // namespace

[[gnu::flatten]] bool CsvFormat::starts_record(std::string_view line) {
  const char separator = separator_of(line);
  if (separator == 0) return false;
  // A log_line_prefix may look like the first columns, but a severity follows it outside quotes.
  // A spreadsheet may leave a statement without quotes too, though only in the message's column.
  if (const auto parts = split_at_severity(line);
      parts && !has_odd_quotes(parts->prefix) &&
      std::ranges::count(parts->prefix, separator) < Message) {
    return false;
  }
  take_until(line, {&separator, 1});
  const std::string_view head = line.substr(0, line.find('"'));
  return head.empty() || head == " " || std::ranges::count(head, separator) >= 3;
}

bool CsvFormat::interrupts_record(std::string_view line) const {
  if (!starts_record(line)) return false;
  // Inside a field a lone quote can only close it, and then a separator or the line's end follows.
  take_while(line, [](char c) { return c != '"'; });
  const bool lone = take_while(line, [](char c) { return c == '"'; }).size() % 2 == 1;
  return lone && !line.empty() && line[0] != separator_;
}

Reading CsvFormat::read(std::string_view line, Event& event) {
  if (!inside_) {
    separator_ = separator_of(line);
    if (split(line)) return interpret(event);
    inside_ = true;
    pending_ = line.substr(0, kLongestCsvEvent);
    return Reading::Other;
  }
  inside_ ^= has_odd_quotes(line);
  if (pending_.size() < kLongestCsvEvent) pending_.append("\n").append(line, 0, kLongestCsvEvent);
  if (inside_ || pending_.size() >= kLongestCsvEvent) return Reading::Other;
  return split(pending_) ? interpret(event) : Reading::Unreadable;
}

void CsvFormat::skip(std::string_view text) {
  inside_ ^= has_odd_quotes(text);
  pending_.resize(kLongestCsvEvent);
}

// Returns false if the last field's quote is still open.
bool CsvFormat::split(std::string_view record) {
  const char* at = record.data();
  const char* const end = at + record.size();
  const char separator = separator_;
  for (count_ = 0;; ++at) {
    if (at < end && *at == ' ') ++at;
    const char* start = at;
    const char* stop = nullptr;
    bool escaped = false;
    if (at < end && *at == '"') {
      for (start = ++at;; at += 2, escaped = true) {
        at = static_cast<const char*>(std::memchr(at, '"', end - at));
        if (at == nullptr) return false;
        if (at + 1 == end || at[1] != '"') break;
      }
      stop = at;
    }
    while (at < end && *at != separator) ++at;
    if (count_ < kColumns) {
      fields_[count_] = {start, stop == nullptr ? at : stop};
      escaped_[count_++] = escaped;
    }
    if (at == end) return true;
  }
}

[[gnu::flatten]] Reading CsvFormat::interpret(Event& event) {
  if (count_ < ApplicationName) return Reading::Unreadable;
  // A message with a context was raised by a function, whatever it claims to be.
  if (!fields_[Context].empty() && fields_[ErrorSeverity] == "LOG") return Reading::Other;
  event.user = unquoted(UserName);
  event.database = unquoted(DatabaseName);
  event.host = without_port(fields_[ConnectionFrom]);
  if (count_ > ApplicationName) event.application = unquoted(ApplicationName);
  const Reading reading = read_postgres_message(fields_[ErrorSeverity], unquoted(Message), event);
  if (reading != Reading::Event) return reading;
  event.session = take_number(fields_[ProcessId]);
  event.time = clock_.take_calendar(fields_[LogTime]);
  return event.time ? Reading::Event : Reading::Unreadable;
}

std::string_view CsvFormat::unquoted(std::size_t column) {
  if (!escaped_[column]) return fields_[column];
  std::string& text = scratch_[column];
  text.clear();
  for (std::string_view rest = fields_[column].substr(0, kLongestCsvEvent); !rest.empty();) {
    const std::size_t quote = std::min(rest.find('"'), rest.size());
    text += rest.substr(0, quote + 1);
    rest.remove_prefix(std::min(quote + 2, rest.size()));
  }
  return text;
}

}  // namespace cistern::insights
