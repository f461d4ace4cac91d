#include "pooler/session/password_check.h"

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

PasswordCheck::Outcome malformed_password(std::string text) {
  return {PasswordCheck::Outcome::Kind::Refused, std::move(text), sqlstate::kProtocolViolation};
}

// With PostgreSQL's SQLSTATE for each.
PasswordCheck::Outcome outcome_of(const ScramError& error) {
  using enum ScramError::Kind;
  if (error.kind == WrongProof) return {PasswordCheck::Outcome::Kind::Failed};
  auto outcome = malformed_password("SASL authentication failed: " + std::string(error.message));
  if (error.kind == Unsupported) outcome.code = sqlstate::kFeatureNotSupported;
  if (error.kind == WrongChannel) outcome.code = "28000";
  return outcome;
}

}  // namespace

PasswordCheck PasswordCheck::cleartext(Buffer& to_client) {
  write_authentication(to_client, AuthCode::Cleartext);
  return {};
}

PasswordCheck PasswordCheck::md5(std::string user, Secret secret, std::string salt,
                                 Buffer& to_client) {
  PasswordCheck check;
  check.md5_salt_ = std::move(salt);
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
  if (!reader.ok() || !reader.rest().empty()) return malformed_password("invalid password packet");
  if (md5_salt_.empty()) return {Kind::Cleartext, std::string(password)};
  return {check_md5_response(secret_, user_, md5_salt_, password) ? Kind::Passed : Kind::Failed};
}

PasswordCheck::Outcome PasswordCheck::respond_scram(std::string_view body, Buffer& to_client) {
  using Kind = Outcome::Kind;
  if (mechanism_.empty()) {
    Reader reader(body);
    mechanism_ = reader.text();
    const auto initial = reader.value();
    if (!reader.ok() || !reader.rest().empty()) return malformed_password("invalid SASL response");
    // A client may leave its first message out, and is then asked for it by an empty challenge.
    if (!initial && scram_->offers(mechanism_)) {
      write_authentication(to_client, AuthCode::SaslContinue);
      return {Kind::More};
    }
    body = initial.value_or("");
  }
  const bool final = scram_->awaits_final();
  const auto reply = final ? scram_->finish(body) : scram_->first(mechanism_, body);
  if (!reply) return outcome_of(reply.error());
  if (final) return {Kind::Proved, *reply};
  write_authentication(to_client, AuthCode::SaslContinue, *reply);
  return {Kind::More};
}

}  // namespace cistern
