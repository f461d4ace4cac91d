#include <utility>

#include "pooler/auth/scram.h"
#include "pooler/auth/scram_syntax.h"
#include "pooler/config/text.h"

namespace cistern {

ScramResult<ScramClient> ScramClient::start(std::string_view mechanisms, ChannelBinding mode,
                                            std::string_view binding, std::string nonce) {
  bool plain_offered = false;
  bool plus_offered = false;
  for (std::string_view name : text::split(mechanisms, '\0')) {
    plain_offered |= name == scram::kMechanism;
    plus_offered |= name == scram::kMechanismPlus;
  }
  const bool can_bind = mode != ChannelBinding::Disable && !binding.empty();
  const bool binds = can_bind && plus_offered;
  if (!binds && mode == ChannelBinding::Require) {
    return scram::violation(can_bind
                                ? "channel binding is required, but the server does not offer it"
                                : "channel binding is required, but needs TLS to the server, "
                                  "with a certificate whose signature names a hash");
  }
  if (!binds && !plain_offered) {
    return scram::violation("the server offers no SASL mechanism that we can use");
  }

  const std::string_view header = binds      ? scram::kHeaderBinds
                                  : can_bind ? scram::kHeaderCouldBind
                                             : scram::kHeaderCannotBind;
  ScramClient client;
  client.mechanism_ = binds ? scram::kMechanismPlus : scram::kMechanism;
  client.transcript_ = "n=,r=" + nonce;  // the server takes the user from the startup packet
  client.first_message_ = std::string(header) + client.transcript_;
  client.channel_ = base64_encode(std::string(header).append(binds ? binding : ""));
  client.nonce_ = std::move(nonce);
  return client;
}

ScramResult<void> ScramClient::read_challenge(std::string_view server_first) {
  if (std::exchange(step_, Step::Failed) != Step::Challenge) {
    return scram::violation("unexpected SCRAM server-first-message");
  }
  scram::Attributes attributes(server_first);
  const std::string_view nonce = attributes.take('r').value_or("");
  auto salt = base64_decode(attributes.take('s').value_or(""));
  const auto iterations = scram::parse_iterations(attributes.take('i').value_or(""));
  if (!scram::is_nonce(nonce) || !salt || salt->empty() || !iterations ||
      !attributes.only_extensions_left()) {
    return scram::violation("malformed SCRAM server-first-message");
  }
  if (!nonce.starts_with(nonce_) || nonce.size() == nonce_.size()) {
    return scram::violation("the server's SCRAM nonce does not extend ours");
  }
  if (*iterations > kMaxIterations) {
    return scram::violation("the server asks for too many SCRAM iterations");
  }
  nonce_ = nonce;
  parameters_ = {std::move(*salt), *iterations};
  transcript_.append(",").append(server_first).append(",");
  step_ = Step::Proof;
  return {};
}

ScramResult<std::string> ScramClient::prove(const ScramKeys& keys) {
  if (std::exchange(step_, Step::Failed) != Step::Proof) {
    return scram::violation("there is no SCRAM challenge to answer");
  }
  if (keys.parameters != parameters_) {
    return scram::failure(
        ScramError::Kind::WrongProof,
        "the stored SCRAM secret is not the server's: its salt or iteration count differs");
  }
  const std::string without_proof = "c=" + channel_ + ",r=" + nonce_;
  transcript_ += without_proof;
  const Digest signature = hmac_sha256(bytes_of(keys.verifier().stored_key), transcript_);
  server_signature_ = hmac_sha256(bytes_of(keys.server_key), transcript_);
  step_ = Step::Signature;
  return without_proof +
         ",p=" + base64_encode(bytes_of(scram::exclusive_or(keys.client_key, signature)));
}

ScramResult<void> ScramClient::verify(std::string_view server_final) {
  if (std::exchange(step_, Step::Failed) != Step::Signature) {
    return scram::violation("unexpected SCRAM server-final-message");
  }
  scram::Attributes attributes(server_final);
  if (attributes.take('e')) {
    return scram::failure(ScramError::Kind::WrongProof, "the server refused our SCRAM proof");
  }
  const auto signature = scram::parse_digest(attributes.take('v').value_or(""));
  if (!signature || !attributes.only_extensions_left()) {
    return scram::violation("malformed SCRAM server-final-message");
  }
  if (!equal_in_constant_time(bytes_of(*signature), bytes_of(server_signature_))) {
    return scram::failure(ScramError::Kind::WrongProof, "the server's SCRAM signature is wrong");
  }
  step_ = Step::Verified;
  return {};
}

}  // namespace cistern
