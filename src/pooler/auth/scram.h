#pragma once

#include <cstdint>
#include <expected>
#include <string>
#include <string_view>

#include "pooler/auth/scram_keys.h"
#include "pooler/config/keywords.h"

// Both ends of SCRAM-SHA-256 and SCRAM-SHA-256-PLUS (RFC 5802, RFC 7677), as PostgreSQL speaks
// them. Nothing here runs PBKDF2. A step that fails, or comes out of turn, ends the exchange.
//
// `binding` is the tls-server-end-point data (RFC 5929): the hash of the TLS server's certificate.
// It is empty without TLS, or for a certificate that has no such hash.

namespace cistern {

struct ScramError {
  enum class Kind : std::uint8_t {
    Malformed,
    Unsupported,   // valid SCRAM that PostgreSQL lacks too
    WrongChannel,  // the two ends disagree on channel binding: something stands between them
    WrongProof,    // a wrong password or an unknown user
  };
  Kind kind;
  std::string_view message;  // static text, safe to log and to send
};

template <typename T>
using ScramResult = std::expected<T, ScramError>;

std::string random_scram_nonce();

// Checks a client.
class ScramServer {
 public:
  ScramServer(ScramVerifier verifier, std::string binding,
              std::string nonce = random_scram_nonce());

  // For a user who is unknown, or has no secret that SCRAM can use. To the client it looks like
  // any exchange with a wrong password.
  static ScramServer mock(std::string_view user, int iterations, std::string binding,
                          std::string nonce = random_scram_nonce());

  // The body of AuthenticationSASL: each name with its NUL, then one more NUL.
  std::string_view mechanisms() const;
  bool offers(std::string_view mechanism) const;

  // Takes the fields of SASLInitialResponse; gives the body of AuthenticationSASLContinue.
  ScramResult<std::string> first(std::string_view mechanism, std::string_view client_first);

  // Takes the body of SASLResponse; gives that of AuthenticationSASLFinal. Success is a login.
  ScramResult<std::string> finish(std::string_view client_final);

  // Whether first() has succeeded, so that the next message is for finish().
  bool awaits_final() const { return step_ == Step::Final; }

  // The keys recovered from the client's proof. Precondition: finish() succeeded.
  const ScramKeys& keys() const { return keys_; }

 private:
  enum class Step : std::uint8_t { First, Final, Over };

  Step step_ = Step::First;
  bool binds_ = false;
  ScramVerifier verifier_;
  std::string binding_;
  std::string nonce_;
  std::string channel_;     // what the client must send as c=
  std::string transcript_;  // the AuthMessage so far
  ScramKeys keys_;
};

// Logs in to a server.
class ScramClient {
 public:
  // A server that asks for more could keep a helper thread busy for minutes.
  static constexpr int kMaxIterations = 10'000'000;

  // Chooses from `mechanisms`, the body of AuthenticationSASL.
  static ScramResult<ScramClient> start(std::string_view mechanisms, ChannelBinding mode,
                                        std::string_view binding,
                                        std::string nonce = random_scram_nonce());

  // The fields of SASLInitialResponse.
  std::string_view mechanism() const { return mechanism_; }
  const std::string& first_message() const { return first_message_; }

  // Takes the body of AuthenticationSASLContinue. After it, parameters() says which keys to bring.
  ScramResult<void> read_challenge(std::string_view server_first);
  const ScramParameters& parameters() const { return parameters_; }

  // Gives the body of SASLResponse. Fails if the keys were made with other parameters.
  ScramResult<std::string> prove(const ScramKeys& keys);

  // Takes the body of AuthenticationSASLFinal.
  ScramResult<void> verify(std::string_view server_final);

  // Whether the server has proved itself. Refuse an AuthenticationOk that comes sooner.
  bool verified() const { return step_ == Step::Verified; }

 private:
  enum class Step : std::uint8_t { Challenge, Proof, Signature, Verified, Failed };

  ScramClient() = default;

  Step step_ = Step::Challenge;
  std::string_view mechanism_;
  std::string first_message_;
  std::string nonce_;
  std::string channel_;
  std::string transcript_;
  ScramParameters parameters_;
  Digest server_signature_{};
};

}  // namespace cistern
