#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "insights/logs/csv_format.h"
#include "insights/logs/event.h"
#include "insights/logs/json_document.h"
#include "insights/logs/json_format.h"
#include "insights/logs/prefix.h"
#include "insights/logs/text_format.h"
#include "insights/logs/timestamp.h"

namespace cistern::insights {

// What became of a log's lines.
struct ParseSummary {
  std::int64_t lines = 0;
  std::int64_t skipped = 0;     // in no format that we read
  std::int64_t translated = 0;  // in a language that we do not read
  bool has_entries = false;     // whether any line is PostgreSQL's or a pooler's
  std::int64_t first_skipped_line = 0;
  std::string first_skipped;
  std::string first_translated;
  std::set<std::string_view> formats;  // of the lines that held events
};

// Turns the bytes of one log, in pieces of any size, into events. Every line is judged by its own
// shape, so a file may change its format or prefix halfway. Memory is bounded.
class LogParser {
 public:
  // `prefix` may be null, and must outlive the parser. `written` is when the log was last written.
  LogParser(EventSink sink, const PrefixPattern* prefix, std::int64_t written,
            PlanSink on_plan = {});
  LogParser(const LogParser&) = delete;
  LogParser& operator=(const LogParser&) = delete;

  void feed(std::string_view bytes);
  // Reads a last line that has no newline if enough of it is there, or counts it as skipped.
  void finish();

  // A plan in stderr has no end mark, so the last one waits for the next entry, or for this call.
  void end_plan();

  const ParseSummary& summary() const { return summary_; }
  const std::set<std::string>& doubtful_zones() const { return clock_.doubtful_zones(); }

 private:
  enum class Layout : std::uint8_t { Unknown, Lines, Document };
  // Whether the current line is being dropped for its length, and if so its format.
  enum class Overlong : std::uint8_t { No, Text, Csv };
  enum class Ending : std::uint8_t { Newline, EndOfLog };

  void choose_layout();
  void feed_lines(std::string_view bytes);
  void hold_partial_line(std::string_view piece);
  void end_partial_line(Ending ending);
  void read_line(std::string_view line, Ending ending);
  void follow_plan(Reading reading, std::string_view line, const Event& event);
  void read_object(std::string_view object);
  void account(Reading reading, std::string_view line, std::string_view format);

  EventSink sink_;
  PlanSink on_plan_;
  std::string plan_;  // so far
  TimestampReader clock_;
  TextFormat text_;
  CsvFormat csv_;
  JsonFormat json_;
  ObjectSplitter objects_;

  Layout layout_ = Layout::Unknown;
  char line_end_ = '\n';
  std::string partial_;
  Overlong overlong_ = Overlong::No;
  const char* last_format_ = nullptr;
  ParseSummary summary_;
};

}  // namespace cistern::insights
