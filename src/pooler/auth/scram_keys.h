#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "pooler/auth/crypto.h"

namespace cistern {

struct ScramParameters {
  std::string salt;  // raw bytes
  int iterations = 0;

  bool operator==(const ScramParameters&) const = default;
};

// What a server stores: enough to check a login, not to make one.
struct ScramVerifier {
  ScramParameters parameters;
  Digest stored_key{};
  Digest server_key{};
};

// Enough to log in to a server whose verifier has the same parameters. Guard it as a password.
struct ScramKeys {
  ScramParameters parameters;
  Digest client_key{};
  Digest server_key{};

  ScramVerifier verifier() const;
  bool satisfies(const ScramVerifier& expected) const;  // in constant time
};

// SLOW: runs PBKDF2, on the password as saslprep() gives it.
ScramKeys derive_scram_keys(std::string_view password, const ScramParameters& parameters);

// Parameters for a user who has no stored verifier: one with a plain password, or an unknown one.
// The salt looks random, and is the same for the life of the process.
ScramParameters stable_scram_parameters(std::string_view user, int iterations);

// Remembers derived keys, dropping the least recently used. Thread-safe. It keeps no passwords.
//
// To check a client against a plain password, ask with stable_scram_parameters() and take the
// keys' verifier(). To log in to a server, ask with ScramClient::parameters().
class ScramKeyCache {
 public:
  explicit ScramKeyCache(std::size_t capacity = 32768) : capacity_(capacity) {}

  // Never derives.
  std::optional<ScramKeys> find(std::string_view password, const ScramParameters& parameters);

  // SLOW unless find() would succeed. Other threads' calls do not wait for it.
  ScramKeys derive(std::string_view password, const ScramParameters& parameters);

 private:
  using Entries = std::list<std::pair<Digest, ScramKeys>>;

  std::size_t capacity_;
  std::mutex mutex_;
  Entries entries_;  // the most recently used first
  std::map<Digest, Entries::iterator> index_;
};

}  // namespace cistern
