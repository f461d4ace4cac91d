#include <algorithm>
#include <utility>

#include "pooler/auth/scram.h"
#include "pooler/auth/scram_syntax.h"

namespace cistern {
namespace {

// The GS2 header that starts `message`, if it agrees with the mechanism and with what we offered.
ScramResult<std::string_view> accept_header(std::string_view message, bool plus, bool offered) {
  if (message.starts_with(scram::kHeaderBinds)) {
    if (!plus)
      return scram::violation("the client sent channel binding without SCRAM-SHA-256-PLUS");
    return scram::kHeaderBinds;
  }
  if (message.starts_with("n,a=") || message.starts_with("y,a=")) {
    return scram::failure(ScramError::Kind::Unsupported,
                          "a SCRAM authorization identity is not supported");
  }
  if (message.starts_with("p=")) return scram::violation("unsupported SCRAM channel binding type");
  if (plus) return scram::violation("the client chose SCRAM-SHA-256-PLUS without channel binding");
  if (message.starts_with(scram::kHeaderCannotBind)) return scram::kHeaderCannotBind;
  if (!message.starts_with(scram::kHeaderCouldBind)) {
    return scram::violation("malformed SCRAM client-first-message");
  }
  // The client did not see our offer, so something between us removed it.
  if (offered)
    return scram::failure(ScramError::Kind::WrongChannel,
                          "SCRAM channel binding negotiation error");
  return scram::kHeaderCouldBind;
}

}  // namespace

ScramServer::ScramServer(ScramVerifier verifier, std::string binding, std::string nonce)
    : verifier_(std::move(verifier)), binding_(std::move(binding)), nonce_(std::move(nonce)) {}

ScramServer ScramServer::mock(std::string_view user, int iterations, std::string binding,
                              std::string nonce) {
  // To pass, a client would need a key whose hash is this random value.
  ScramVerifier verifier{stable_scram_parameters(user, iterations)};
  std::ranges::copy(random_bytes(verifier.stored_key.size()), verifier.stored_key.begin());
  return {std::move(verifier), std::move(binding), std::move(nonce)};
}

std::string_view ScramServer::mechanisms() const {
  using namespace std::string_view_literals;
  return binding_.empty() ? "SCRAM-SHA-256\0\0"sv : "SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0"sv;
}

bool ScramServer::offers(std::string_view mechanism) const {
  return mechanism == scram::kMechanism ||
         (mechanism == scram::kMechanismPlus && !binding_.empty());
}

ScramResult<std::string> ScramServer::first(std::string_view mechanism,
                                            std::string_view client_first) {
  if (std::exchange(step_, Step::Over) != Step::First) {
    return scram::violation("unexpected SCRAM client-first-message");
  }
  if (!offers(mechanism)) {
    return scram::violation("client selected an invalid SASL authentication mechanism");
  }
  binds_ = mechanism == scram::kMechanismPlus;
  const auto header = accept_header(client_first, binds_, !binding_.empty());
  if (!header) return std::unexpected(header.error());

  // As in PostgreSQL, the user is the one in the startup packet, whatever n= says.
  const std::string_view bare = client_first.substr(header->size());
  scram::Attributes attributes(bare);
  if (attributes.take('m')) {
    return scram::failure(ScramError::Kind::Unsupported, "the client requires a SCRAM extension");
  }
  const auto user = attributes.take('n');
  const auto nonce = attributes.take('r');
  if (!user || !nonce || !scram::is_nonce(*nonce) || !attributes.only_extensions_left()) {
    return scram::violation("malformed SCRAM client-first-message");
  }

  nonce_.insert(0, *nonce);
  channel_ = base64_encode(std::string(*header).append(binds_ ? binding_ : ""));
  std::string server_first = "r=" + nonce_ + ",s=" + base64_encode(verifier_.parameters.salt) +
                             ",i=" + std::to_string(verifier_.parameters.iterations);
  transcript_ = std::string(bare) + ',' + server_first + ',';
  step_ = Step::Final;
  return server_first;
}

ScramResult<std::string> ScramServer::finish(std::string_view client_final) {
  if (std::exchange(step_, Step::Over) != Step::Final) {
    return scram::violation("unexpected SCRAM client-final-message");
  }
  const std::string_view without_proof = client_final.substr(0, client_final.find(",p="));
  const std::string_view tail = client_final.substr(without_proof.size());
  const auto proof = tail.empty() ? std::nullopt : scram::parse_digest(tail.substr(3));
  scram::Attributes attributes(without_proof);
  const auto channel = attributes.take('c');
  const auto nonce = attributes.take('r');
  if (!proof || !channel || !nonce || !attributes.only_extensions_left()) {
    return scram::violation("malformed SCRAM client-final-message");
  }
  if (*channel != channel_) {
    return scram::failure(binds_ ? ScramError::Kind::WrongChannel : ScramError::Kind::Malformed,
                          "SCRAM channel binding check failed");
  }
  if (*nonce != nonce_) return scram::violation("the SCRAM nonce does not match");

  transcript_ += without_proof;
  const Digest client_key =
      scram::exclusive_or(*proof, hmac_sha256(bytes_of(verifier_.stored_key), transcript_));
  ScramKeys keys{verifier_.parameters, client_key, verifier_.server_key};
  if (!keys.satisfies(verifier_))
    return scram::failure(ScramError::Kind::WrongProof, "password authentication failed");
  keys_ = std::move(keys);
  return "v=" + base64_encode(bytes_of(hmac_sha256(bytes_of(keys_.server_key), transcript_)));
}

}  // namespace cistern
