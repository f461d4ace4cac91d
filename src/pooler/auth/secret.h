#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "pooler/auth/scram_keys.h"

namespace cistern {

// Lets no one in and logs in nowhere: an empty stored password, or an unknown user.
struct NoPassword {};

struct PlainPassword {
  std::string text;  // never empty
};

struct Md5Hash {
  std::string hex;  // md5(password + user), without the "md5" prefix
};

using Secret = std::variant<NoPassword, PlainPassword, Md5Hash, ScramVerifier>;

// Reads a password as auth_file and pg_authid store it. As in PostgreSQL, text that is not a
// well-formed MD5 hash or SCRAM verifier is a plain password.
Secret parse_secret(std::string_view stored);

// Whether `password`, sent in clear, is the user's. An empty one never is.
//
// SLOW for a ScramVerifier: runs PBKDF2. To keep the keys for logging in to the server, get them
// from a ScramKeyCache and call ScramKeys::satisfies instead.
bool check_password(const Secret& secret, std::string_view user, std::string_view password);

// The answer to an MD5 challenge with its four bytes of `salt`: "md5" and 32 digits, with no NUL.
// Only a PlainPassword or an Md5Hash can give one.
std::optional<std::string> md5_response(const Secret& secret, std::string_view user,
                                        std::string_view salt);

// Whether a client's answer is right. It never is for the hash of the empty password. Takes as long
// for NoPassword as for a wrong password.
bool check_md5_response(const Secret& secret, std::string_view user, std::string_view salt,
                        std::string_view response);

}  // namespace cistern
