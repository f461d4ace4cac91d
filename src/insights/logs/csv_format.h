#pragma once

#include <array>
#include <string>
#include <string_view>

#include "insights/logs/event.h"
#include "insights/logs/timestamp.h"

namespace cistern::insights {

// csvlog. Every version has the same first 22 columns, and later ones only add more.
class CsvFormat {
 public:
  explicit CsvFormat(TimestampReader& clock) : clock_(clock) {}

  static bool starts_record(std::string_view line);

  // Whether a quoted field runs on from the last line.
  bool inside_record() const { return inside_; }

  // Whether `line`, though a field is open, must be a new record: the last one was cut short.
  bool interrupts_record(std::string_view line) const;
  void abandon_record() { inside_ = false; }

  // Reads a line that starts a record or, if inside_record(), continues one.
  Reading read(std::string_view line, Event& event);

  // Follows the quotes through the part of a line that was too long to keep.
  void skip(std::string_view text);

 private:
  static constexpr std::size_t kColumns = 23;

  bool split(std::string_view record);
  Reading interpret(Event& event);
  std::string_view unquoted(std::size_t column);

  TimestampReader& clock_;
  char separator_ = ',';
  bool inside_ = false;
  std::string pending_;  // the start of a record of several lines
  std::size_t count_ = 0;
  std::array<std::string_view, kColumns> fields_;
  std::array<bool, kColumns> escaped_{};
  std::array<std::string, kColumns> scratch_;
};

// "10.0.0.7" from csvlog's "10.0.0.7:5123".
inline std::string_view without_port(std::string_view address) {
  return address.substr(0, address.rfind(':'));
}

}  // namespace cistern::insights
