#include "pooler/wire/message.h"

namespace cistern {

std::string_view error_field(std::string_view body, char field) {
  Reader reader(body);
  while (const char code = reader.byte()) {
    const std::string_view text = reader.text();
    if (code == field) return text;
  }
  return {};
}

bool is_fatal(std::string_view error_body) {
  // 'V' is never translated, but poolers and old servers send only 'S'.
  std::string_view severity = error_field(error_body, 'V');
  if (severity.empty()) severity = error_field(error_body, 'S');
  return severity == "FATAL" || severity == "PANIC";
}

}  // namespace cistern
