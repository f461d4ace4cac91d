#pragma once

#include <memory>
#include <string_view>

#include "insights/logs/event.h"
#include "insights/logs/text_format.h"
#include "insights/logs/timestamp.h"

namespace cistern::insights {

// JSON objects: PostgreSQL's jsonlog, CloudNativePG's records, and the envelopes in which Cloud
// Logging, CloudWatch, Azure, Docker and journalctl carry one of those or a line of text.
class JsonFormat {
 public:
  // Both arguments must outlive the reader.
  JsonFormat(TimestampReader& clock, TextFormat& text);
  ~JsonFormat();

  Reading read(std::string_view object, Event& event);

  // The format of the last object read.
  std::string_view name() const { return name_; }

 private:
  struct Decoder;
  struct Fields;

  Reading read_envelope(const Fields& fields, Event& event);

  TimestampReader& clock_;
  TextFormat& text_;
  std::unique_ptr<Decoder> decoder_;
  std::string_view name_;
};

}  // namespace cistern::insights
