#pragma once

#include "pooler/auth/scram.h"
#include "pooler/auth/secret.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// The exchange in which a client proves that it knows a password. One for an unknown user looks the
// same to the client, and fails at the same point as a wrong password.
class PasswordCheck {
 public:
  // Each writes its first request to `to_client`.
  static PasswordCheck cleartext(Buffer& to_client);
  static PasswordCheck md5(std::string user, Secret secret, std::string salt, Buffer& to_client);
  static PasswordCheck scram(ScramServer server, Buffer& to_client);

  struct Outcome {
    enum class Kind : std::uint8_t {
      More,
      Passed,
      Failed,
      Refused,    // whatever the password: `text` says why, and `code` is the SQLSTATE
      Cleartext,  // `text` is the password, for the caller to judge
      Proved,     // by SCRAM: `text` is the body of AuthenticationSASLFinal, for the caller to send
    };
    Kind kind;
    std::string text;
    std::string_view code;
  };
  // Takes the body of the client's next password message.
  Outcome respond(std::string_view body, Buffer& to_client);

  bool is_scram() const { return scram_.has_value(); }
  // Needs the outcome `Proved`.
  const ScramKeys& keys() const { return scram_->keys(); }

 private:
  PasswordCheck() = default;
  Outcome respond_scram(std::string_view body, Buffer& to_client);

  std::optional<ScramServer> scram_;
  std::string mechanism_;  // once the client has chosen
  std::string md5_salt_;
  std::string user_;
  Secret secret_;
};

}  // namespace cistern
