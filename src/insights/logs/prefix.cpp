#include "insights/logs/prefix.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "insights/logs/scan.h"

namespace cistern::insights {
namespace {

using namespace std::string_literals;

// How surely a number in the prefix is the process id.
enum class PidEvidence : std::uint8_t { None, Bare, BracketedPair, Bracketed, Certain };

constexpr auto kWordBytes = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = 0; byte < table.size(); ++byte) {
    const auto c = static_cast<char>(byte);
    table[byte] = is_digit(c) || is_letter(c) || is_high(c) || c == '_' || c == '.';
  }
  return table;
}();

constexpr auto in_prefix_word = [](char c) { return kWordBytes[static_cast<unsigned char>(c)]; };

bool is_ipv4(std::string_view word) {
  return std::ranges::count(word, '.') == 3 &&
         std::ranges::all_of(word, [](char c) { return is_digit(c) || c == '.'; });
}

PidEvidence pid_evidence(std::string_view before, std::string_view after) {
  if (before.ends_with('"')) before.remove_suffix(1);
  if (before.ends_with("pid=") || before.ends_with("pid:") || before.ends_with("pid\":")) {
    return PidEvidence::Certain;
  }
  if (before.ends_with('(') || before.ends_with('/') || before.ends_with('-') ||
      after.starts_with('/')) {
    return PidEvidence::None;  // a port, or part of a name or a virtual transaction id
  }
  before = trim_end(before);
  if (!before.ends_with('[')) return PidEvidence::Bare;
  return after.starts_with('-') ? PidEvidence::BracketedPair : PidEvidence::Bracketed;
}

// A refusal often names only the user. The usual prefixes have the database as "%u@%d" or "db=%d".
std::string_view database_in(std::string_view prefix, std::string_view user) {
  for (const std::string& label : {std::string(user) + '@', "db="s, "database="s}) {
    std::string_view rest = prefix;
    take_until(rest, label);
    const auto name = take_while(rest, [](char c) { return in_prefix_word(c) || c == '-'; });
    if (!name.empty()) return name;
  }
  return {};
}

void store_free_text(char escape, std::string_view value, Event& event) {
  if (value == "[unknown]") return;
  switch (escape) {
    case 'u': event.user = value; break;
    case 'd': event.database = value; break;
    case 'a': event.application = value; break;
    case 'h': event.host = value; break;
    case 'r': event.host = value.substr(0, value.find('(')); break;
    default: break;
  }
}

// Takes the value of an escape whose shape is fixed.
bool take_shaped(char escape, std::string_view& text, TimestampReader& clock, Event& event) {
  const std::size_t before = text.size();
  switch (escape) {
    case 'm':
    case 't': event.time = clock.take_calendar(text); break;
    case 'n': event.time = TimestampReader::take_epoch(text); break;
    case 's': clock.take_calendar(text); break;
    case 'p': event.session = take_number(text); break;
    default:  // %c: the start time and the process id, in hexadecimal
      take_hex(text);
      if (!take(text, ".")) return false;
      event.session = take_hex(text);
  }
  return text.size() < before;
}

}  // namespace

void guess_prefix(std::string_view prefix, TimestampReader& clock, Event& event) {
  std::optional<Timestamp> latest;
  PidEvidence best = PidEvidence::None;
  const auto offer_pid = [&](std::uint64_t pid, PidEvidence evidence) {
    if (pid == 0 || evidence <= best) return;
    best = evidence;
    event.session = pid;
  };

  std::string_view rest = prefix;
  while (true) {
    take_while(rest, [](char c) { return !in_prefix_word(c); });
    if (rest.empty()) break;
    if (is_digit(rest[0])) {
      auto time = clock.take_calendar(rest);
      if (!time) time = TimestampReader::take_epoch(rest);
      if (time) {
        // Of two times, the earlier is the start of the session (%s).
        if (!latest || time->ms > latest->ms) latest = time;
        continue;
      }
    }
    const std::string_view before = prefix.substr(0, prefix.size() - rest.size());
    const std::string_view word = take_while(rest, in_prefix_word);
    std::string_view tail = word;
    const std::int64_t number = take_number(tail);
    if (tail.empty()) {
      offer_pid(number, pid_evidence(before, rest));
      // Usually only names are left.
      if (std::ranges::none_of(rest, is_digit) && !rest.contains("[local]")) break;
    } else if (word.size() > 9 && word[8] == '.' &&
               std::ranges::all_of(word.substr(0, 8), is_hex)) {
      tail = word.substr(9);
      offer_pid(take_hex(tail), PidEvidence::Certain);
    } else if (event.host.empty() && tail[0] == '.' && is_ipv4(word)) {
      event.host = word;
    } else if (event.host.empty() && word == "local" && before.ends_with('[')) {
      event.host = "[local]";
    }
  }
  if (latest) event.time = latest;
  if (event.kind == EventKind::Refused && event.database.empty()) {
    event.database = database_in(prefix, event.user);
  }
}

struct PrefixPattern::Attempt {
  TimestampReader& clock;
  Event event;
  int steps_left = 10'000;  // bounds the backtracking on a line built to provoke it
};

Result<PrefixPattern> PrefixPattern::compile(std::string_view setting) {
  PrefixPattern pattern;
  for (std::string_view rest = setting; !rest.empty();) {
    const bool percent = take(rest, "%%");
    if (percent || rest[0] != '%') {
      std::string literal = percent ? "%" : "";
      literal += take_while(rest, [](char c) { return c != '%'; });
      pattern.parts_.push_back({.literal = std::move(literal)});
      continue;
    }
    rest.remove_prefix(1);
    const bool padded = !take_while(rest, [](char c) { return is_digit(c) || c == '-'; }).empty();
    if (rest.empty() || !std::string_view("audrhLbpPtmnieclsvxqQ").contains(rest[0])) {
      return failure(
          fmt::format("--prefix: %{} is not an escape of log_line_prefix; copy the "
                      "value that SHOW log_line_prefix prints",
                      rest.substr(0, 1)));
    }
    pattern.parts_.push_back({.escape = rest[0], .padded = padded});
    rest.remove_prefix(1);
  }
  return pattern;
}

bool PrefixPattern::match(std::string_view prefix, TimestampReader& clock, Event& event) const {
  Attempt attempt{clock, event};
  if (!match_from(0, prefix, attempt)) return false;
  event = attempt.event;
  return true;
}

bool PrefixPattern::match_from(std::size_t index, std::string_view text, Attempt& attempt) const {
  // A setting copied from a terminal easily loses its trailing space.
  if (index == parts_.size()) return trim(text).empty();
  if (--attempt.steps_left < 0) return false;
  const Part& part = parts_[index];
  if (part.escape == 0) {
    return text.starts_with(part.literal) &&
           match_from(index + 1, text.substr(part.literal.size()), attempt);
  }
  if (part.escape == 'q') return text.empty() || match_from(index + 1, text, attempt);
  if (!std::string_view("mtnspc").contains(part.escape)) {
    return match_free_text(index, text, attempt);
  }
  if (part.padded) take_while(text, [](char c) { return c == ' '; });
  if (!take_shaped(part.escape, text, attempt.clock, attempt.event)) return false;
  while (!match_from(index + 1, text, attempt)) {
    if (!part.padded || !take(text, " ")) return false;
  }
  return true;
}

bool PrefixPattern::match_free_text(std::size_t index, std::string_view text,
                                    Attempt& attempt) const {
  // An empty value is tried last: where spaces part the fields, padding would fit as one.
  const std::size_t first = parts_[index].padded ? text.find_first_not_of(' ') : 0;
  for (std::size_t length = std::min(first, text.size()) + 1; length <= text.size(); ++length) {
    if (match_from(index + 1, text.substr(length), attempt)) {
      store_free_text(parts_[index].escape, trim(text.substr(0, length)), attempt.event);
      return true;
    }
  }
  return match_from(index + 1, text, attempt);
}

}  // namespace cistern::insights
