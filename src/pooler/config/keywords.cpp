#include "pooler/config/keywords.h"

namespace cistern {

Keywords keywords_of(PoolMode) {
  static constexpr std::string_view kWords[] = {"session", "transaction", "statement"};
  return kWords;
}

Keywords keywords_of(AuthType) {
  static constexpr std::string_view kWords[] = {"any",           "trust", "plain", "md5",
                                                "scram-sha-256", "cert",  "hba",   "ldap",
                                                "pam",           "peer",  "reject"};
  return kWords;
}

Keywords keywords_of(SslMode) {
  static constexpr std::string_view kWords[] = {"disable", "allow",     "prefer",
                                                "require", "verify-ca", "verify-full"};
  return kWords;
}

Keywords keywords_of(ChannelBinding) {
  static constexpr std::string_view kWords[] = {"disable", "prefer", "require"};
  return kWords;
}

Keywords keywords_of(ClassMode) {
  static constexpr std::string_view kWords[] = {"enforce", "warn"};
  return kWords;
}

Keywords keywords_of(LoadBalanceHosts) {
  static constexpr std::string_view kWords[] = {"disable", "round-robin"};
  return kWords;
}

Keywords keywords_of(TargetSessionAttrs) {
  static constexpr std::string_view kWords[] = {"any",     "read-write", "read-only",
                                                "primary", "standby",    "prefer-standby"};
  return kWords;
}

Keywords keywords_of(LogFormat) {
  static constexpr std::string_view kWords[] = {"text", "json"};
  return kWords;
}

Keywords keywords_of(ReadFrom) {
  static constexpr std::string_view kWords[] = {"writer", "standbys"};
  return kWords;
}

Keywords keywords_of(ReadRoute) {
  static constexpr std::string_view kWords[] = {"auto", "writer", "standby"};
  return kWords;
}

Keywords keywords_of(ReadConsistency) {
  static constexpr std::string_view kWords[] = {"strong", "instance", "eventual"};
  return kWords;
}

Keywords keywords_of(IoBackend) {
  static constexpr std::string_view kWords[] = {"auto", "io_uring", "epoll"};
  return kWords;
}

}  // namespace cistern
