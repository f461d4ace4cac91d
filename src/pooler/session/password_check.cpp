#include "pooler/session/password_check.h"

#include "pooler/wire/writer.h"

namespace cistern {

PasswordCheck PasswordCheck::cleartext(Buffer& to_client) {
  write_authentication(to_client, AuthCode::Cleartext);
  return {};
}

PasswordCheck PasswordCheck::md5(std::string user, Secret secret, Buffer& to_client) {
  PasswordCheck check;
  check.md5_salt_ = random_bytes(4);
  check.user_ = std::move(user);
  check.secret_ = std::move(secret);
  write_authentication(to_client, AuthCode::Md5, check.md5_salt_);
  return check;
}

PasswordCheck PasswordCheck::scram(ScramServer server, Buffer& to_client) {
  PasswordCheck check;
  write_authentication(to_client, AuthCode::Sasl, server.mechanisms());
  check.scram_ = std::move(server);
  return check;
}

PasswordCheck::Outcome PasswordCheck::respond(std::string_view body, Buffer& to_client) {
  using Kind = Outcome::Kind;
  if (scram_) return respond_scram(body, to_client);
  Reader reader(body);
  const std::string_view password = reader.text();
  if (!reader.ok() || !reader.rest().empty()) return {Kind::Malformed, "invalid password packet"};
  if (md5_salt_.empty()) return {Kind::Cleartext, std::string(password)};
  return {check_md5_response(secret_, user_, md5_salt_, password) ? Kind::Passed : Kind::Failed};
}

PasswordCheck::Outcome PasswordCheck::respond_scram(std::string_view body, Buffer& to_client) {
  using Kind = Outcome::Kind;
  const bool final = scram_->awaits_final();
  Reader reader(body);
  const std::string_view mechanism = final ? "" : reader.text();
  const auto message = final ? std::optional(body) : reader.value();
  if (!reader.ok() || !message) return {Kind::Malformed, "invalid SASL response"};
  const auto reply = final ? scram_->finish(*message) : scram_->first(mechanism, *message);
  if (!reply) {
    if (reply.error().kind == ScramError::Kind::WrongProof) return {Kind::Failed};
    return {Kind::Malformed, "SASL authentication failed: " + std::string(reply.error().message)};
  }
  write_authentication(to_client, final ? AuthCode::SaslFinal : AuthCode::SaslContinue, *reply);
  return {final ? Kind::Passed : Kind::More};
}

}  // namespace cistern
