#include "pooler/auth/crypto.h"

#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <stdexcept>

namespace cistern {
namespace {

// OpenSSL gives a null pointer meanings of its own, so an empty view must not pass one.
const unsigned char* input_bytes(std::string_view data) {
  return reinterpret_cast<const unsigned char*>(data.empty() ? "" : data.data());
}

template <typename Buffer>
unsigned char* output_bytes(Buffer& buffer) {
  return reinterpret_cast<unsigned char*>(buffer.data());
}

void require_success(bool succeeded, const char* what) {
  if (!succeeded) throw std::runtime_error(std::string("OpenSSL failed to make ") + what);
}

}  // namespace

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  require_success(RAND_bytes_ex(nullptr, output_bytes(bytes), count, 0) == 1, "random bytes");
  return bytes;
}

bool equal_in_constant_time(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(input_bytes(a), input_bytes(b), a.size()) == 0;
}

Digest sha256(std::string_view data) {
  Digest digest;
  require_success(EVP_Digest(input_bytes(data), data.size(), output_bytes(digest), nullptr,
                             EVP_sha256(), nullptr) == 1,
                  "a SHA-256 hash");
  return digest;
}

Digest hmac_sha256(std::string_view key, std::string_view data) {
  Digest digest;
  require_success(HMAC(EVP_sha256(), input_bytes(key), static_cast<int>(key.size()),
                       input_bytes(data), data.size(), output_bytes(digest), nullptr) != nullptr,
                  "an HMAC");
  return digest;
}

Digest pbkdf2_sha256(std::string_view password, std::string_view salt, int iterations) {
  Digest digest;
  require_success(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()),
                                    input_bytes(salt), static_cast<int>(salt.size()), iterations,
                                    EVP_sha256(), digest.size(), output_bytes(digest)) == 1,
                  "a PBKDF2 key");
  return digest;
}

std::optional<std::string> md5_hex(std::string_view data) {
  unsigned char digest[16];
  if (EVP_Digest(input_bytes(data), data.size(), digest, nullptr, EVP_md5(), nullptr) != 1) {
    ERR_clear_error();  // or this thread's next TLS call would take it for its own
    return std::nullopt;
  }
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest), sizeof digest});
}

std::string base64_encode(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(
      EVP_EncodeBlock(output_bytes(text), input_bytes(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> base64_decode(std::string_view text) {
  if (text.size() % 4 != 0) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(output_bytes(bytes), input_bytes(text), static_cast<int>(text.size())) < 0) {
    return std::nullopt;
  }
  // OpenSSL decodes padding as zeros, and overlooks blanks and misplaced padding.
  bytes.resize(bytes.size() - (text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0));
  if (base64_encode(bytes) != text) return std::nullopt;
  return bytes;
}

}  // namespace cistern
