#include "insights/logs/parser.h"

#include <algorithm>

#include "insights/logs/container_header.h"
#include "insights/logs/scan.h"
#include "insights/text/encoding.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kLongestLine = 1 << 20;
constexpr std::size_t kSampleLength = 160;

// logrotate's copytruncate leaves zeros, and with `cat` any line may be the start of a file.
std::string_view without_debris(std::string_view line) {
  take_while(line, [](char c) { return c == '\0'; });
  if (!line.empty() && is_high(line[0])) take_signature(line);
  return trim_end(line);
}

// Whether a last line of text may have lost what would have made it count: all that follows its
// header, or the words that make a FATAL message a failed login.
bool may_be_cut(std::string_view line, Reading reading, const Event& event) {
  if (reading == Reading::Event) return event.kind == EventKind::Fatal;
  return line.empty() || line.ends_with(':');
}

}  // namespace

LogParser::LogParser(EventSink sink, const PrefixPattern* prefix, std::int64_t written,
                     PlanSink on_plan)
    : sink_(std::move(sink)),
      on_plan_(std::move(on_plan)),
      clock_(written),
      text_(clock_, prefix),
      csv_(clock_),
      json_(clock_, text_) {}

void LogParser::feed(std::string_view bytes) {
  switch (layout_) {
    case Layout::Lines: feed_lines(bytes); break;
    case Layout::Document:
      objects_.feed(bytes, kLongestLine, [this](std::string_view object) { read_object(object); });
      break;
    case Layout::Unknown:
      partial_ += bytes;
      if (partial_.size() >= 4096 || (partial_.size() >= 16 && partial_.contains('\n'))) {
        choose_layout();
      }
  }
}

void LogParser::finish() {
  if (layout_ == Layout::Unknown) choose_layout();
  if (!partial_.empty()) end_partial_line(Ending::EndOfLog);
  if (csv_.inside_record() || objects_.inside_object()) {
    account(Reading::Unreadable, "(an entry that is cut short)", "");
  }
}

void LogParser::choose_layout() {
  const std::string first = std::exchange(partial_, {});
  const std::string_view head = first;
  layout_ = objects_.recognize(head) ? Layout::Document : Layout::Lines;
  // Old Macs end lines with a carriage return alone. A statement may hold a few of those too.
  const std::size_t after = head.find_first_not_of('\r', head.find_first_of("\r\n"));
  if (after != kNowhere && head[after] != '\n' &&
      std::ranges::count(head, '\r') > std::ranges::count(head, '\n')) {
    line_end_ = '\r';
  }
  feed(head);
}

void LogParser::feed_lines(std::string_view bytes) {
  while (true) {
    const std::size_t end = bytes.find(line_end_);
    if (end == kNowhere) break;
    if (partial_.empty() && overlong_ == Overlong::No) {
      read_line(bytes.substr(0, end), Ending::Newline);
    } else {
      hold_partial_line(bytes.substr(0, end));
      end_partial_line(Ending::Newline);
    }
    bytes.remove_prefix(end + 1);
  }
  hold_partial_line(bytes);
}

void LogParser::hold_partial_line(std::string_view piece) {
  if (overlong_ == Overlong::Csv) csv_.skip(piece);
  if (overlong_ != Overlong::No) return;
  if (partial_.empty()) take_while(piece, [](char c) { return c == '\0'; });
  partial_ += piece;
  if (partial_.size() <= kLongestLine) return;
  // Only a statement makes a line this long, but csvlog's quotes must still be followed.
  ++summary_.lines;
  std::string_view line = partial_;
  ContainerHeader::take_from(line, clock_);
  const bool csv = csv_.inside_record() || CsvFormat::starts_record(line);
  overlong_ = csv ? Overlong::Csv : Overlong::Text;
  if (csv) csv_.skip(partial_);
  partial_.clear();
}

void LogParser::end_partial_line(Ending ending) {
  if (std::exchange(overlong_, Overlong::No) == Overlong::No) read_line(partial_, ending);
  partial_.clear();
}

void LogParser::read_line(std::string_view line, Ending ending) {
  ++summary_.lines;
  const std::string_view whole = line = without_debris(line);
  const auto header = ContainerHeader::take_from(line, clock_);
  if (csv_.inside_record() && csv_.interrupts_record(line)) {
    csv_.abandon_record();
    account(Reading::Unreadable, "(an entry that is cut short)", "");
  }
  Event event;
  Reading reading = Reading::Other;
  std::string_view format;
  if (csv_.inside_record() || CsvFormat::starts_record(line)) {
    reading = csv_.read(line, event);
    format = "csvlog";
  } else if (std::string_view rest = line; take(rest, "{\"") || take(rest, "{ \"")) {
    reading = json_.read(line, event);
    format = json_.name();
  } else {
    reading = text_.read(line, event);
    format = text_.name();
    if (ending == Ending::EndOfLog && !whole.empty() && may_be_cut(line, reading, event)) {
      reading = Reading::Unreadable;
    }
  }
  account(reading, whole, format);
  if (on_plan_) follow_plan(reading, line, event);
  if (reading != Reading::Event) return;
  if (header) header->apply(event);
  sink_(event);
}

void LogParser::follow_plan(Reading reading, std::string_view line, const Event& event) {
  if (reading != Reading::Filler) {
    end_plan();
    if (reading == Reading::Plan) plan_ = event.plan;
  } else if (!plan_.empty() && take(line, "\t")) {
    plan_.append("\n").append(line);
    if (plan_.size() > kLongestLine) plan_.clear();
  }
}

void LogParser::end_plan() {
  if (!plan_.empty()) on_plan_(std::exchange(plan_, {}));
}

void LogParser::read_object(std::string_view object) {
  ++summary_.lines;
  if (object.empty()) return;
  Event event;
  const Reading reading = json_.read(object, event);
  account(reading, object, json_.name());
  if (reading == Reading::Event) sink_(event);
}

void LogParser::account(Reading reading, std::string_view line, std::string_view format) {
  summary_.has_entries |=
      reading == Reading::Event || reading == Reading::Other || reading == Reading::Plan;
  if (reading == Reading::Event && format.data() != last_format_) {
    summary_.formats.insert(format);
    last_format_ = format.data();
  } else if (reading == Reading::Translated && summary_.translated++ == 0) {
    summary_.first_translated = line.substr(0, kSampleLength);
  } else if (reading == Reading::Unreadable && summary_.skipped++ == 0) {
    summary_.first_skipped = line.substr(0, kSampleLength);
    summary_.first_skipped_line = summary_.lines;
  }
}

}  // namespace cistern::insights
