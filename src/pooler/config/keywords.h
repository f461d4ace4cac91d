#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>

namespace cistern {

using Duration = std::chrono::microseconds;

// The console's database.
inline constexpr std::string_view kConsoleDatabase = "pgbouncer";

// The value of a pool size that is `auto`, and the size with which such a pool begins.
inline constexpr int kAutoPoolSize = -2;
inline constexpr int kFirstAutoSize = 20;

// A flag that may be left to the pooler.
enum class Tristate : std::uint8_t { Off, On, Auto };

enum class PoolMode : std::uint8_t { Session, Transaction, Statement };

// Peer and Reject come only from HBA files; Any and Hba never do.
enum class AuthType : std::uint8_t {
  Any,
  Trust,
  Plain,
  Md5,
  Scram,
  Cert,
  Hba,
  Ldap,
  Pam,
  Peer,
  Reject,
};

// Ordered from the weakest to the strongest.
enum class SslMode : std::uint8_t { Disable, Allow, Prefer, Require, VerifyCa, VerifyFull };

enum class ChannelBinding : std::uint8_t { Disable, Prefer, Require };
enum class LoadBalanceHosts : std::uint8_t { Disable, RoundRobin };

// Which of a database's hosts may serve it, in libpq's words.
enum class TargetSessionAttrs : std::uint8_t {
  Any,
  ReadWrite,
  ReadOnly,
  Primary,
  Standby,
  PreferStandby
};

// Whether a class's limits hold, or are only reported when they would have.
enum class ClassMode : std::uint8_t { Enforce, Warn };

enum class ReadFrom : std::uint8_t { Writer, Standbys };
// What a client asks for.
enum class ReadRoute : std::uint8_t { Auto, Writer, Standby };
// Ordered from the strongest to the weakest.
enum class ReadConsistency : std::uint8_t { Strong, Instance, Eventual };

enum class IoBackend : std::uint8_t { Auto, IoUring, Epoll };
enum class LogFormat : std::uint8_t { Text, Json };

// The words that spell an enum's values, in the enumerators' order.
using Keywords = std::span<const std::string_view>;
Keywords keywords_of(PoolMode);
Keywords keywords_of(AuthType);
Keywords keywords_of(SslMode);
Keywords keywords_of(ChannelBinding);
Keywords keywords_of(LoadBalanceHosts);
Keywords keywords_of(TargetSessionAttrs);
Keywords keywords_of(ReadFrom);
Keywords keywords_of(ReadRoute);
Keywords keywords_of(ReadConsistency);
Keywords keywords_of(IoBackend);
Keywords keywords_of(LogFormat);
Keywords keywords_of(ClassMode);

// The value as a configuration file spells it: "scram-sha-256", "round-robin".
template <typename Enum>
std::string_view keyword(Enum value) {
  return keywords_of(value)[static_cast<std::size_t>(value)];
}

}  // namespace cistern
