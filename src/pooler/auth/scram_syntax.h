#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pooler/auth/crypto.h"
#include "pooler/auth/scram.h"

// What the two ends of SCRAM, and stored verifiers, have in common.

namespace cistern::scram {

inline constexpr std::string_view kMechanism = "SCRAM-SHA-256";
inline constexpr std::string_view kMechanismPlus = "SCRAM-SHA-256-PLUS";

// The GS2 headers: the client cannot bind, could but thinks that the server cannot, or does.
inline constexpr std::string_view kHeaderCannotBind = "n,,";
inline constexpr std::string_view kHeaderCouldBind = "y,,";
inline constexpr std::string_view kHeaderBinds = "p=tls-server-end-point,,";

// Reads a message's `a=value,b=value` attributes in order. The views borrow from the message.
class Attributes {
 public:
  explicit Attributes(std::string_view message) : rest_(message) {}

  // The next attribute's value, or nothing if it is not `name`.
  std::optional<std::string_view> take(char name);

  // Whether all that is left is well-formed optional extensions, or nothing.
  bool only_extensions_left();

 private:
  std::optional<std::string_view> rest_;  // nothing once the last attribute is taken
};

bool is_nonce(std::string_view text);
std::optional<int> parse_iterations(std::string_view digits);
std::optional<Digest> parse_digest(std::string_view base64);
Digest exclusive_or(Digest a, const Digest& b);

inline std::unexpected<ScramError> failure(ScramError::Kind kind, std::string_view message) {
  return std::unexpected(ScramError{kind, message});
}

inline std::unexpected<ScramError> violation(std::string_view message) {
  return failure(ScramError::Kind::Malformed, message);
}

}  // namespace cistern::scram
