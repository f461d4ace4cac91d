#pragma once

#include <expected>
#include <memory>
#include <string>

#include "pooler/auth/downgrade_guard.h"
#include "pooler/config/config.h"
#include "pooler/net/tls_context.h"
#include "pooler/session/session.h"

namespace cistern {

// A configuration made ready for use. It never changes; a reload posts a new one to each worker.
struct Runtime {
  // Reads the certificates.
  static std::expected<std::shared_ptr<const Runtime>, std::string> make(Config config);

  // Keeps the TLS context of `running` for a side whose settings do not work, and logs why.
  static std::shared_ptr<const Runtime> make_leniently(Config config, const Runtime& running);
  // Everything that would stop `make`.
  static std::vector<std::string> problems(const Config& config);

  void set_config(Config new_config);
  const Settings& settings() const { return config.settings; }
  SessionRules session_rules(const PoolSettings& pool, const DatabaseConfig& database) const;

  Config config;
  std::shared_ptr<const TlsContext> client_tls;  // null where TLS is off
  std::shared_ptr<const TlsContext> server_tls;
  // Under auth_type md5, an unknown user gets the kind of challenge that most real ones get.
  bool mostly_scram = false;
  // Copies share it, so that it outlasts SET and a changed auth_file, but not RELOAD.
  std::shared_ptr<DowngradeGuard> downgrade_guard = std::make_shared<DowngradeGuard>();
};

}  // namespace cistern
