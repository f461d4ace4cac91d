#include "pooler/auth/secret.h"

#include "pooler/auth/scram_syntax.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

// SCRAM-SHA-256$<iterations>:<salt>$<stored key>:<server key>
std::optional<ScramVerifier> parse_verifier(std::string_view stored) {
  const auto parts = text::split(stored, '$');
  if (parts.size() != 3 || parts[0] != scram::kMechanism) return std::nullopt;
  const auto parameters = text::split(parts[1], ':');
  const auto keys = text::split(parts[2], ':');
  if (parameters.size() != 2 || keys.size() != 2) return std::nullopt;

  const auto iterations = scram::parse_iterations(parameters[0]);
  auto salt = base64_decode(parameters[1]);
  const auto stored_key = scram::parse_digest(keys[0]);
  const auto server_key = scram::parse_digest(keys[1]);
  if (!iterations || !salt || salt->empty() || !stored_key || !server_key) return std::nullopt;
  return ScramVerifier{{std::move(*salt), *iterations}, *stored_key, *server_key};
}

std::optional<std::string> md5_of_both(std::string_view first, std::string_view second) {
  return md5_hex(std::string(first).append(second));
}

}  // namespace

Secret parse_secret(std::string_view stored) {
  if (stored.empty()) return NoPassword{};
  if (stored.size() == 35 && stored.starts_with("md5") &&
      stored.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos) {
    return Md5Hash{std::string(stored.substr(3))};
  }
  if (auto verifier = parse_verifier(stored)) return std::move(*verifier);
  return PlainPassword{std::string(stored)};
}

bool check_password(const Secret& secret, std::string_view user, std::string_view password) {
  if (password.empty()) return false;
  if (const auto* verifier = std::get_if<ScramVerifier>(&secret)) {
    return derive_scram_keys(password, verifier->parameters).satisfies(*verifier);
  }
  if (const auto* hash = std::get_if<Md5Hash>(&secret)) {
    const auto given = md5_of_both(password, user);
    return given && equal_in_constant_time(*given, hash->hex);
  }
  // Comparing hashes hides the stored password's length. NoPassword does the same work.
  const auto* plain = std::get_if<PlainPassword>(&secret);
  const Digest expected = sha256(plain ? plain->text : std::string_view());
  return equal_in_constant_time(bytes_of(sha256(password)), bytes_of(expected)) && plain;
}

std::optional<std::string> md5_response(const Secret& secret, std::string_view user,
                                        std::string_view salt) {
  std::optional<std::string> hash;
  if (const auto* plain = std::get_if<PlainPassword>(&secret))
    hash = md5_of_both(plain->text, user);
  if (const auto* stored = std::get_if<Md5Hash>(&secret)) hash = stored->hex;
  if (hash) hash = md5_of_both(*hash, salt);
  if (hash) hash->insert(0, "md5");
  return hash;
}

bool check_md5_response(const Secret& secret, std::string_view user, std::string_view salt,
                        std::string_view response) {
  static const Secret stand_in = Md5Hash{std::string(32, '0')};
  const auto of_empty_password = md5_hex(user);
  const auto* hash = std::get_if<Md5Hash>(&secret);
  const bool usable = hash != nullptr ? hash->hex != of_empty_password
                                      : std::holds_alternative<PlainPassword>(secret);
  const auto expected = md5_response(usable ? secret : stand_in, user, salt);
  return expected && equal_in_constant_time(*expected, response) && usable;
}

}  // namespace cistern
