#include "pooler/runtime/activation.h"

#include "pooler/external_auth/external_auth.h"
#include "pooler/log/log.h"
#include "pooler/net/tls_context.h"

namespace cistern {
namespace {

// Sets the contexts that can be made, and returns what is wrong.
std::vector<std::string> equip(ActiveConfig& active, const Settings& settings) {
  std::vector<std::string> problems;
  const auto take = [&](TlsContext::Result made, std::shared_ptr<const TlsContext>& context) {
    if (made) {
      context = std::move(*made);
    } else {
      problems.push_back("TLS setup failed: " + made.error());
    }
  };
  take(TlsContext::for_clients(settings), active.client_tls);
  take(TlsContext::for_servers(settings), active.server_tls);
  if (settings.auth_type == AuthType::Cert && settings.client_tls_sslmode < SslMode::VerifyCa) {
    problems.emplace_back("auth_type=cert requires client_tls_sslmode=verify-full");
  }
  if ((settings.auth_type == AuthType::Pam && !pam_available()) ||
      (settings.auth_type == AuthType::Ldap && !ldap_available())) {
    problems.push_back(fmt::format("this build lacks auth_type={}", keyword(settings.auth_type)));
  }
  return problems;
}

}  // namespace

std::expected<ConfigPtr, std::string> activate(Config config) {
  auto active = std::make_shared<ActiveConfig>();
  const std::vector<std::string> found = equip(*active, config.settings);
  if (!found.empty()) return std::unexpected(found.front());
  active->assign(std::move(config));
  return active;
}

ConfigPtr activate_leniently(Config config, const ActiveConfig& running) {
  auto active = std::make_shared<ActiveConfig>(running);
  for (const std::string& problem : equip(*active, config.settings)) log_error("{}", problem);
  active->assign(std::move(config));
  return active;
}

std::expected<ConfigPtr, std::string> renew_certificates(const ActiveConfig& running) {
  auto active = std::make_shared<ActiveConfig>(running);
  const std::vector<std::string> found = equip(*active, running.settings);
  if (!found.empty()) return std::unexpected(found.front());
  return active;
}

std::vector<std::string> activation_problems(const Config& config) {
  ActiveConfig scratch;
  return equip(scratch, config.settings);
}

}  // namespace cistern
