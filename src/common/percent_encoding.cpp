#include "common/percent_encoding.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "common/absl_text.h"

namespace cistern {

std::optional<char> take_percent_escape(std::string_view& text) {
  if (text.size() < 3 || text[0] != '%' || !absl::ascii_isxdigit(text[1]) ||
      !absl::ascii_isxdigit(text[2])) {
    return std::nullopt;
  }
  const char byte = absl::HexStringToBytes(to_absl(text.substr(1, 2)))[0];
  text.remove_prefix(3);
  return byte;
}

}  // namespace cistern
