#include "pooler/proxy/runtime.h"

#include <algorithm>

#include "pooler/config/text.h"
#include "pooler/external_auth/external_auth.h"
#include "pooler/log/log.h"

namespace cistern {

namespace {

// Sets the contexts that can be made, and returns what is wrong.
std::vector<std::string> equip(Runtime& runtime, const Settings& settings) {
  std::vector<std::string> problems;
  const auto take = [&](TlsContext::Result made, std::shared_ptr<const TlsContext>& context) {
    if (made) {
      context = std::move(*made);
    } else {
      problems.push_back("TLS setup failed: " + made.error());
    }
  };
  take(TlsContext::for_clients(settings), runtime.client_tls);
  take(TlsContext::for_servers(settings), runtime.server_tls);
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

std::expected<std::shared_ptr<const Runtime>, std::string> Runtime::make(Config config) {
  auto runtime = std::make_shared<Runtime>();
  const std::vector<std::string> found = equip(*runtime, config.settings);
  if (!found.empty()) return std::unexpected(found.front());
  runtime->set_config(std::move(config));
  return runtime;
}

std::shared_ptr<const Runtime> Runtime::make_leniently(Config config, const Runtime& running) {
  auto runtime = std::make_shared<Runtime>(running);
  for (const std::string& problem : equip(*runtime, config.settings)) log_error("{}", problem);
  runtime->set_config(std::move(config));
  return runtime;
}

std::vector<std::string> Runtime::problems(const Config& config) {
  Runtime scratch;
  return equip(scratch, config.settings);
}

void Runtime::set_config(Config new_config) {
  config = std::move(new_config);
  const std::size_t scram = std::ranges::count_if(
      config.user_list, [](auto& user) { return user.second.starts_with("SCRAM-SHA-256$"); });
  mostly_scram = 2 * scram >= config.user_list.size();
}

SessionRules Runtime::session_rules(const PoolSettings& pool,
                                    const DatabaseConfig& database) const {
  SessionRules rules{
      .mode = pool.pool_mode,
      .tracking = pool.session_tracking,
      .simple_protocol = !settings().disable_pqexec,
      .max_prepared_statements = settings().max_prepared_statements,
      .max_session_state = settings().max_session_state,
      .max_packet_size = settings().max_packet_size,
      .tracked_parameters = {"client_encoding", "datestyle", "timezone",
                             "standard_conforming_strings", "application_name"},
  };
  for (const std::string& name : settings().track_extra_parameters) {
    rules.tracked_parameters.push_back(text::to_lower(name));
  }
  for (const auto* list :
       {&settings().session_state_functions, &database.session_state_functions}) {
    for (const std::string& name : *list) {
      rules.state_functions.push_back(text::to_lower(name.substr(name.rfind('.') + 1)));
    }
  }
  return rules;
}

}  // namespace cistern
