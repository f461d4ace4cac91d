#include "insights/logs/text_format.h"

#include "insights/logs/postgres_message.h"
#include "insights/logs/scan.h"
#include "insights/logs/severity.h"

namespace cistern::insights {
namespace {

// A client chooses its application_name, which %a puts before the severity. So when a second
// severity follows the first, the first was the client's, unless the message itself quotes names.
bool severity_is_forged(const StderrLine& parts, std::string_view line) {
  const auto next = split_at_severity(line, parts.message.data() - line.data());
  if (!next) return false;
  const std::string_view between(parts.message.begin(), next->message.begin());
  return !between.contains(" application_name=") && !between.contains(" user \"");
}

// Whether a line continues the message above it, perhaps behind a container's name or time.
bool is_continuation(std::string_view prefix) {
  return prefix.contains('\t') && prefix.contains(" \t");  // the first search is much the faster
}

// Whether a message starts on the next line, and the spaces after its severity were trimmed.
bool ends_at_severity(std::string_view line) {
  return line.ends_with(':') && !trailing_severity(line.substr(0, line.size() - 1)).empty();
}

bool is_pooler_program(std::string_view program) {
  return program.starts_with("pgbouncer") || program == "cistern";
}

bool take_pooler_level(std::string_view& text) {
  return take(text, "LOG ") || take(text, "WARNING ") || take(text, "ERROR ") ||
         take(text, "FATAL ") || take(text, "DEBUG ") || take(text, "NOISE ");
}

// Takes "host program[pid]: " and returns the program.
std::optional<std::string_view> take_syslog_tag(std::string_view& text, Event& event) {
  std::string_view rest = text;
  if (!take(rest, " ") || take_while(rest, in_host_name).empty() || !take(rest, " ")) return {};
  const auto program =
      take_while(rest, [](char c) { return in_host_name(c) || c == '@' || c == '/'; });
  if (take(rest, "[")) {
    event.session = take_number(rest);
    if (!take(rest, "]")) return std::nullopt;
  }
  if (program.empty() || !take(rest, ":") || !(rest.empty() || take(rest, " "))) return {};
  text = rest;
  return program;
}

// Takes RFC 5424's " host program pid id data " and returns the program.
std::string_view take_structured_tag(std::string_view& text, Event& event) {
  take(text, " ");
  take_until(text, " ");
  const std::string_view program = take_until(text, " ");
  std::string_view pid = take_until(text, " ");
  event.session = take_number(pid);
  take_until(text, " ");
  take_until(text, text.starts_with('[') ? "] " : " ");
  if (text.starts_with(" [")) text.remove_prefix(1);
  return program;
}

}  // namespace

Reading TextFormat::read(std::string_view line, Event& event) {
  if (line.empty() || line[0] == '\t') return Reading::Filler;
  // journalctl and some editors indent with spaces where PostgreSQL had a tab. A padded prefix
  // can start with spaces too, but has fewer of them.
  if (line[0] == ' ' && line.starts_with("        ") && prefix_ == nullptr) return Reading::Filler;
  if (const auto reading = read_syslog(line, event)) return *reading;
  name_ = "stderr";
  return read_bare(line, event);
}

std::optional<Reading> TextFormat::read_syslog(std::string_view line, Event& event) {
  bool structured = false;
  if (take(line, "<")) {
    take_number(line);
    if (!take(line, ">")) return std::nullopt;
    structured = take(line, "1 ");
  }
  // journalctl's short-full output starts with the day of the week.
  const bool weekday = line.size() > 14 && line[3] == ' ' && line[8] == '-' && is_upper(line[0]);
  if (weekday) line.remove_prefix(4);
  if (line.size() < 20) return std::nullopt;

  std::optional<Timestamp> time;
  if (weekday || line[10] == 'T') {
    time = clock_.take_calendar(line);
  } else if (!is_digit(line[0])) {
    time = clock_.take_syslog(line);
  } else if (line[10] == '.' && is_digit(line[14])) {
    time = TimestampReader::take_epoch(line);
  }
  if (!time) return std::nullopt;

  Event forwarded{.time = time};
  const auto program =
      structured ? take_structured_tag(line, forwarded) : take_syslog_tag(line, forwarded);
  if (!program) return std::nullopt;
  event = forwarded;
  name_ = "syslog";
  return read_forwarded(*program, line, event);
}

Reading TextFormat::read_forwarded(std::string_view program, std::string_view payload,
                                   Event& event) {
  if (!take_chunk_number(payload, event.session)) return Reading::Filler;
  if (payload.empty() || payload[0] == '\t' || payload.starts_with("#011") ||
      payload.starts_with("    ")) {
    return Reading::Filler;
  }
  std::string_view message = payload;
  if (is_pooler_program(program)) take_pooler_level(message);
  if (PoolerMessageReader::names_socket(message) ||
      (is_pooler_program(program) && !message.empty() && !is_digit(message[0]))) {
    return pooler_.read(message, event);
  }
  if (payload.ends_with("#012")) payload.remove_suffix(4);
  const Reading reading = read_bare(payload, event);
  // Other programs share the system log.
  return reading == Reading::Unreadable && !program.starts_with("postgres") ? Reading::Filler
                                                                            : reading;
}

// Takes "[7-1] " (sequence and chunk) or "[1] " (either one), and says whether a message starts
// here. A lone number is a chunk's if it counts on from a 1 of the same process.
bool TextFormat::take_chunk_number(std::string_view& payload, std::uint64_t pid) {
  std::string_view rest = payload;
  if (!take(rest, "[")) return true;
  const std::int64_t first = take_number(rest);
  const std::int64_t chunk = take(rest, "-") ? take_number(rest) : 0;
  // A log_line_prefix may start with "[%p] " or "[%p-%l] ", which look the same.
  if (!take(rest, "] ") || pid == 0 || static_cast<std::uint64_t>(first) == pid) return true;
  payload = rest;
  if (chunk > 0) return chunk == 1;
  std::int64_t& next = next_chunk_[pid % next_chunk_.size()];
  const bool continues = first > 1 && first == next;
  next = first == 1 || continues ? first + 1 : 0;
  return !continues;
}

Reading TextFormat::read_bare(std::string_view line, Event& event) {
  if (const auto reading = read_pooler(line, event)) return *reading;
  return read_stderr(line, event);
}

// "2026-03-02 10:00:00.123 UTC [8741] LOG C-0x55d5: ...". Up to 1.9, PgBouncer wrote neither the
// zone nor the brackets.
[[gnu::flatten]] std::optional<Reading> TextFormat::read_pooler(std::string_view line,
                                                                Event& event) {
  constexpr std::size_t kAfterTime = 23;
  const bool bare = line.size() > 32 && line[kAfterTime] == ' ' && is_digit(line[kAfterTime + 1]);
  const std::size_t end = bare ? line.find(' ', kAfterTime + 1) : line.substr(0, 48).find(']');
  if (end == kNowhere) return std::nullopt;
  std::string_view message = line.substr(bare ? end : end + 1);
  if (!take(message, " ") || !take_pooler_level(message)) return std::nullopt;
  const auto time = clock_.take_calendar(line);
  if (!time || !take(line, " ") || !(bare || take(line, "["))) return std::nullopt;
  event.time = time;
  event.session = take_number(line);
  if (name_ == "stderr") name_ = "pooler log";
  return pooler_.read(message, event);
}

[[gnu::flatten]] Reading TextFormat::read_stderr(std::string_view line, Event& event) {
  auto parts = split_at_severity(line);
  if (prefix_ != nullptr) {
    for (int tries = 1; parts && !prefix_->match(parts->prefix, clock_, event); ++tries) {
      // Only a name inside the prefix may hold a severity, and names are short.
      const std::size_t from = parts->message.data() - line.data();
      parts = tries < 4 && from < 256 ? split_at_severity(line, from) : std::nullopt;
    }
  }
  if (!parts) {
    if (is_continuation(line)) return Reading::Filler;
    return ends_at_severity(line) ? Reading::Other : Reading::Unreadable;
  }

  const Reading reading = read_postgres_message(parts->severity, parts->message, event);
  if (reading == Reading::Plan && is_continuation(parts->prefix)) return Reading::Filler;
  if (reading != Reading::Event) return reading;
  // A quarter of the lines, and of use only in a log that lacks the next stage.
  if (event.kind == EventKind::Authenticated && logs_authorization_) return Reading::Other;
  if (is_continuation(parts->prefix) || severity_is_forged(*parts, line)) return Reading::Other;
  logs_authorization_ |= event.kind == EventKind::Authorized;
  if (prefix_ != nullptr) return reading;

  guess_prefix(parts->prefix, clock_, event);
  // Under %q, the server's own lines may lack the time that sessions' lines have.
  if (!event.time && timed_ && event.kind != EventKind::Restarted) return Reading::Unreadable;
  timed_ |= event.time.has_value();
  return reading;
}

}  // namespace cistern::insights
