#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

// The primitives that logins need. All are thread-safe. They throw std::runtime_error only if
// OpenSSL itself fails.

namespace cistern {

using Digest = std::array<char, 32>;  // SHA-256

inline std::string_view bytes_of(const Digest& digest) { return {digest.data(), digest.size()}; }

// Unpredictable bytes, fit for salts, nonces and cancel keys.
std::string random_bytes(std::size_t count);

// The time taken depends on the lengths, not on where the contents differ.
bool equal_in_constant_time(std::string_view a, std::string_view b);

Digest sha256(std::string_view data);
Digest hmac_sha256(std::string_view key, std::string_view data);

// SLOW: milliseconds, growing with `iterations`.
Digest pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations);

// 32 lower-case digits, or nothing where OpenSSL forbids MD5 (FIPS mode).
std::optional<std::string> md5_hex(std::string_view data);

std::string base64_encode(std::string_view bytes);

// Accepts only what base64_encode can produce.
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace cistern
