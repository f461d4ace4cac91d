#pragma once

#include <memory>
#include <string>
#include <string_view>

struct UConverter;

// Bytes become UTF-8 text here, through ICU. A byte that is not valid in its encoding is spelled
// as %XE9, so that no two names merge.
namespace cistern::insights {

class TextDecoder {
 public:
  explicit TextDecoder(const char* encoding = "UTF-8");

  // A character may be split between pieces, until the last. The text lasts until the next call.
  std::string_view decode(std::string_view piece, bool last);

 private:
  using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

  Converter from_, to_;
  std::string text_;
};

std::string to_utf8(std::string_view bytes);

// Takes the Unicode signature that may start `bytes`, and returns the encoding that it names.
const char* take_signature(std::string_view& bytes);

}  // namespace cistern::insights
