#include "pooler/auth/scram_keys.h"

#include "pooler/auth/saslprep.h"

namespace cistern {
namespace {

constexpr std::size_t kScramSaltSize = 16;  // PostgreSQL's

// A hash that no one outside this process can compute.
Digest private_hash(std::string_view purpose, std::string_view data) {
  static const std::string key = random_bytes(32);
  return hmac_sha256(key, std::string(purpose).append(1, '\0').append(data));
}

Digest cache_key(std::string_view password, const ScramParameters& parameters) {
  const std::string header =
      std::to_string(parameters.iterations) + ':' + base64_encode(parameters.salt) + ':';
  return private_hash("cache", std::string(header).append(password));
}

}  // namespace

ScramVerifier ScramKeys::verifier() const {
  return {parameters, sha256(bytes_of(client_key)), server_key};
}

bool ScramKeys::satisfies(const ScramVerifier& expected) const {
  const bool client_matches =
      equal_in_constant_time(bytes_of(sha256(bytes_of(client_key))), bytes_of(expected.stored_key));
  const bool server_matches =
      equal_in_constant_time(bytes_of(server_key), bytes_of(expected.server_key));
  return client_matches && server_matches;
}

ScramKeys derive_scram_keys(std::string_view password, const ScramParameters& parameters) {
  const Digest salted = pbkdf2_sha256(saslprep(password), parameters.salt, parameters.iterations);
  return {parameters, hmac_sha256(bytes_of(salted), "Client Key"),
          hmac_sha256(bytes_of(salted), "Server Key")};
}

ScramParameters stable_scram_parameters(std::string_view user, int iterations) {
  return {std::string(private_hash("salt", user).data(), kScramSaltSize), iterations};
}

std::optional<ScramKeys> ScramKeyCache::find(std::string_view password,
                                             const ScramParameters& parameters) {
  const Digest key = cache_key(password, parameters);
  const std::scoped_lock lock(mutex_);
  const auto found = index_.find(key);
  if (found == index_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return found->second->second;
}

ScramKeys ScramKeyCache::derive(std::string_view password, const ScramParameters& parameters) {
  if (auto cached = find(password, parameters)) return std::move(*cached);
  const Digest key = cache_key(password, parameters);
  ScramKeys keys = derive_scram_keys(password, parameters);

  const std::scoped_lock lock(mutex_);
  if (index_.contains(key)) return keys;  // another thread got there first
  entries_.emplace_front(key, keys);
  index_.emplace(key, entries_.begin());
  if (entries_.size() > capacity_) {
    index_.erase(entries_.back().first);
    entries_.pop_back();
  }
  return keys;
}

}  // namespace cistern
