#include "insights/text/encoding.h"

#include <unicode/ucnv.h>

#include <array>
#include <stdexcept>

namespace cistern::insights {
namespace {

constexpr std::size_t kLongestEscape = 4;  // for each byte

UConverter* open_converter(const char* encoding) {
  UErrorCode status = U_ZERO_ERROR;
  UConverter* const converter = ucnv_open(encoding, &status);
  if (converter == nullptr) {
    throw std::runtime_error(std::string(encoding) + " cannot be decoded; save the file as UTF-8");
  }
  ucnv_setToUCallBack(converter, UCNV_TO_U_CALLBACK_ESCAPE, nullptr, nullptr, nullptr, &status);
  return converter;
}

}  // namespace

TextDecoder::TextDecoder(const char* encoding)
    : from_(open_converter(encoding), ucnv_close), to_(open_converter("UTF-8"), ucnv_close) {}

std::string_view TextDecoder::decode(std::string_view piece, bool last) {
  // With room for all the output, nothing is left in the pivot between calls.
  text_.resize(std::max(text_.size(), (piece.size() + 8) * kLongestEscape));
  std::array<UChar, 512> pivot;
  UChar *pivot_start = pivot.data(), *pivot_end = pivot.data();
  char* end = text_.data();
  const char* source = piece.empty() ? "" : piece.data();
  UErrorCode status = U_ZERO_ERROR;
  ucnv_convertEx(to_.get(), from_.get(), &end, end + text_.size(), &source, source + piece.size(),
                 pivot.data(), &pivot_start, &pivot_end, pivot.data() + pivot.size(), false, last,
                 &status);
  return {text_.data(), end};
}

std::string to_utf8(std::string_view bytes) {
  return std::string(TextDecoder().decode(bytes, true));
}

const char* take_signature(std::string_view& bytes) {
  UErrorCode status = U_ZERO_ERROR;
  std::int32_t length = 0;
  const char* const encoding = ucnv_detectUnicodeSignature(
      bytes.data(), static_cast<std::int32_t>(bytes.size()), &length, &status);
  bytes.remove_prefix(length);
  return encoding != nullptr ? encoding : "UTF-8";
}

}  // namespace cistern::insights
