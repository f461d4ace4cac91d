#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "insights/logs/event.h"
#include "insights/logs/timestamp.h"
#include "insights/text/result.h"

namespace cistern::insights {

// Fills in the time, session and host from the text before a line's severity, under any
// log_line_prefix: each is known by its shape, wherever it stands.
void guess_prefix(std::string_view prefix, TimestampReader& clock, Event& event);

// A log_line_prefix that the user has spelled out.
class PrefixPattern {
 public:
  static Result<PrefixPattern> compile(std::string_view setting);

  // Whether all of `prefix` fits. If so, `event` gets the fields that it holds.
  bool match(std::string_view prefix, TimestampReader& clock, Event& event) const;

 private:
  struct Part {
    char escape = 0;  // the letter after %, or 0 for literal text
    bool padded = false;
    std::string literal;
  };
  struct Attempt;

  bool match_from(std::size_t index, std::string_view text, Attempt& attempt) const;
  bool match_free_text(std::size_t index, std::string_view text, Attempt& attempt) const;

  std::vector<Part> parts_;
};

}  // namespace cistern::insights
