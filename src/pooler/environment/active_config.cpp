#include "pooler/environment/active_config.h"

#include <algorithm>

#include "pooler/config/text.h"

namespace cistern {

void ActiveConfig::assign(Config config) {
  static_cast<Config&>(*this) = std::move(config);
  const std::size_t scram = std::ranges::count_if(
      user_list, [](auto& user) { return user.second.starts_with("SCRAM-SHA-256$"); });
  mostly_scram = 2 * scram >= user_list.size();
}

SessionRules ActiveConfig::session_rules(const PoolSettings& pool,
                                         const DatabaseConfig& database) const {
  SessionRules rules{
      .mode = pool.pool_mode,
      .tracking = pool.session_tracking,
      .closes_foreign_connections = settings.close_foreign_connections,
      .simple_protocol = !settings.disable_pqexec,
      .max_prepared_statements = settings.max_prepared_statements,
      .max_session_state = settings.max_session_state,
      .max_packet_size = settings.max_packet_size,
      .tracked_parameters = {"client_encoding", "datestyle", "timezone",
                             "standard_conforming_strings", "application_name", "intervalstyle",
                             "default_transaction_read_only"},
  };
  for (const std::string& name : settings.track_extra_parameters) {
    rules.tracked_parameters.push_back(text::to_lower(name));
  }
  for (const auto* list : {&settings.session_state_functions, &database.session_state_functions}) {
    for (const std::string& name : *list) {
      rules.state_functions.push_back(text::to_lower(name.substr(name.rfind('.') + 1)));
    }
  }
  return rules;
}

bool server_tls_differs(const Settings& a, const Settings& b) {
  const auto all_of = [](const Settings& s) {
    return std::tie(s.server_tls_sslmode, s.server_tls_key_file, s.server_tls_cert_file,
                    s.server_tls_ca_file, s.server_tls_protocols, s.server_tls_ciphers,
                    s.server_tls13_ciphers);
  };
  return all_of(a) != all_of(b);
}

}  // namespace cistern
