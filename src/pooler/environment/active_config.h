#pragma once

#include <memory>

#include "pooler/auth/downgrade_guard.h"
#include "pooler/config/config.h"
#include "pooler/session/session.h"

namespace cistern {

class TlsContext;

// A configuration made ready for use. It never changes; a reload posts a new one to each worker.
struct ActiveConfig : Config {
  // Replaces what was read from files, and keeps the rest.
  void assign(Config config);
  SessionRules session_rules(const PoolSettings& pool, const DatabaseConfig& database) const;

  std::shared_ptr<const TlsContext> client_tls;  // null where TLS is off
  std::shared_ptr<const TlsContext> server_tls;
  // Under auth_type md5, an unknown user gets the kind of challenge that most real ones get.
  bool mostly_scram = false;
  // Copies share it, so that it outlasts SET and a changed auth_file, but not RELOAD.
  std::shared_ptr<DowngradeGuard> downgrade_guard = std::make_shared<DowngradeGuard>();
};

// Whether any server_tls_ setting differs, so that open server connections are out of date.
bool server_tls_differs(const Settings& a, const Settings& b);

using ConfigPtr = std::shared_ptr<const ActiveConfig>;

}  // namespace cistern
