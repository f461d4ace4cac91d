#include "pooler/auth/scram_syntax.h"

#include <algorithm>

#include "pooler/config/text.h"

namespace cistern {

std::string random_scram_nonce() { return base64_encode(random_bytes(18)); }

namespace scram {

std::optional<std::string_view> Attributes::take(char name) {
  if (!rest_ || rest_->size() < 2 || (*rest_)[0] != name || (*rest_)[1] != '=') return std::nullopt;
  const std::size_t comma = rest_->find(',');
  const std::string_view value = rest_->substr(0, comma).substr(2);
  if (value.contains('\0')) return std::nullopt;
  if (comma == std::string_view::npos) {
    rest_.reset();
  } else {
    rest_->remove_prefix(comma + 1);
  }
  return value;
}

bool Attributes::only_extensions_left() {
  while (rest_) {
    const char name = rest_->empty() ? '\0' : rest_->front();
    const bool letter = (name >= 'a' && name <= 'z') || (name >= 'A' && name <= 'Z');
    // m marks an extension that must be understood.
    if (!letter || name == 'm' || take(name).value_or("").empty()) return false;
  }
  return true;
}

bool is_nonce(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return c >= '!' && c <= '~' && c != ','; });
}

std::optional<int> parse_iterations(std::string_view digits) {
  const auto count = text::whole_number<int>(digits);
  return count > 0 && !digits.starts_with('0') ? count : std::nullopt;
}

std::optional<Digest> parse_digest(std::string_view base64) {
  const auto bytes = base64_decode(base64);
  Digest digest;
  if (!bytes || bytes->size() != digest.size()) return std::nullopt;
  std::ranges::copy(*bytes, digest.begin());
  return digest;
}

Digest exclusive_or(Digest a, const Digest& b) {
  for (std::size_t i = 0; i < a.size(); ++i) a[i] ^= b[i];
  return a;
}

}  // namespace scram
}  // namespace cistern
