#include "pooler/runtime/cures.h"

#include <fmt/core.h>

namespace cistern {
namespace {

std::string cure_for_secret(const DialPlan& plan) {
  const Secret stored = stored_secret(*plan.config, plan.database, plan.user);
  const Secret secret =
      std::holds_alternative<NoPassword>(stored) ? parse_secret(plan.learnt.secret) : stored;
  const std::string_view has = std::holds_alternative<ScramVerifier>(secret) ? "only a SCRAM secret"
                               : std::holds_alternative<Md5Hash>(secret)     ? "only an MD5 hash"
                                                                             : "no password";
  return fmt::format(
      "the pooler has {} for \"{}\", which cannot answer this server; put the plain password in "
      "auth_file, or set password_command",
      has, plan.user);
}

// The keys that a client has proved were made with another salt than the server's.
std::string cure_for_old_keys(const DialPlan& plan) {
  const Secret stored = stored_secret(*plan.config, plan.database, plan.user);
  const auto* verifier = std::get_if<ScramVerifier>(&stored);
  const bool stored_is_old =
      verifier != nullptr && plan.learnt.keys && plan.learnt.keys->satisfies(*verifier);
  return fmt::format(
      "the password of \"{}\" has been set again in the server, or the role is gone; {}log in once "
      "through the pooler to this database, with the present password",
      plan.user, stored_is_old ? "copy its secret from pg_authid to auth_file, and then " : "");
}

// By where the password came from.
std::string_view cure_for_password(const DialPlan& plan) {
  if (!resolve_password_command(*plan.config, plan.database, plan.user).empty())
    return "the server does not accept what password_command prints for this user, or has no such "
           "role; correct the command, or the store that it reads";
  const Secret stored = stored_secret(*plan.config, plan.database, plan.user);
  if (std::holds_alternative<NoPassword>(stored))
    return "the server does not accept the password of this user's last login to the pooler; if it "
           "has changed, log in once with the new one, and otherwise check that the role has it, "
           "and has not expired";
  return "the server does not accept the pooler's password for this user, or has no such role; "
         "correct the password in auth_file, [databases] or the URL";
}

// By what the server itself has said.
std::string_view cure_for_refusal(std::string_view code, const DialPlan& plan) {
  if (code == "28P01") return cure_for_password(plan);
  if (code == "28000")
    return "the server does not admit this user from the pooler's address; check that the role "
           "exists with LOGIN, and that pg_hba.conf has a line for it";
  if (code == "3D000") return "the server has no such database; create it, or correct dbname";
  if (code == "42501") return "the role may not use this database; grant it CONNECT";
  if (code == "53300")
    return "the server is full; set max_connections_percent or a smaller pool size, or raise its "
           "limit";
  return {};
}

std::string_view cure_for_transport(const DialError& error) {
  const std::string& message = error.refusal.message;
  if (message == "server DNS lookup failed")
    return "the host's name has no address; check its spelling, and the name servers";
  if (error.timed_out) return "the host does not answer; check its address, and any firewall";
  if (message == "connect failed")
    return "the server cannot be reached there; check the host and port, that PostgreSQL is "
           "running, and its listen_addresses";
  if (message == "server refused SSL")
    return "the server has no TLS; turn its ssl on, or lower server_tls_sslmode (sslmode in a URL)";
  if (message.starts_with("TLS handshake error") && message.contains("certificate"))
    return "a certificate is not trusted; server_tls_ca_file (sslrootcert in a URL) must hold the "
           "server's authority, and for verify-full the host must be a name in its certificate";
  return {};
}

}  // namespace

std::string cure_for(const DialError& error, const DialPlan& plan) {
  if (error.lacks_secret) return cure_for_secret(plan);
  if (error.refusal.message.contains("the stored SCRAM secret is not the server's"))
    return cure_for_old_keys(plan);
  const std::string_view cure = cure_for_refusal(error.refusal.code, plan);
  return std::string(cure.empty() ? cure_for_transport(error) : cure);
}

}  // namespace cistern
