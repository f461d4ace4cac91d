#include "pooler/config/entries.h"

#include <fmt/core.h>

#include <tuple>

#include "pooler/config/command.h"
#include "pooler/config/connection_string.h"
#include "pooler/config/text.h"
#include "pooler/config/values.h"

namespace cistern {
namespace {

using values::Outcome;
using values::Parsed;

// An option's field decides how its value is parsed. -1 leaves a number unset.

template <typename T>
Outcome store_unless_unset(std::optional<T>& field, std::string_view text, Parsed<T> parsed) {
  if (values::bare_word(text) != "-1") return values::store(field, std::move(parsed));
  field.reset();
  return {};
}

Outcome set_option(std::optional<int>& field, std::string_view text) {
  return store_unless_unset(field, text, values::parse_integer(text));
}

Outcome set_option(std::optional<Duration>& field, std::string_view text) {
  return store_unless_unset(field, text, values::parse_seconds(text));
}

Outcome set_option(std::optional<bool>& field, std::string_view text) {
  return values::store(field, values::parse_flag(text));
}

Outcome set_option(std::optional<Tristate>& field, std::string_view text) {
  return values::store(field, values::parse_tristate(text));
}

template <typename Enum>
Outcome set_option(std::optional<Enum>& field, std::string_view text) {
  return values::store(field, values::parse_keyword<Enum>(text));
}

Outcome set_option(std::string& field, std::string_view text) {
  field = text;
  return {};
}

Outcome set_option(std::uint16_t& port, std::string_view text) {
  return values::store(port, values::parse_integer(text, 1, 65535));
}

Outcome set_option(std::uint64_t& fingerprint, std::string_view text) {
  return values::store(fingerprint, values::parse_fingerprint(text));
}

Outcome set_option(ClassConfig::Tag& tag, std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == text.npos)
    return std::unexpected(fmt::format("expected key=value, not \"{}\"", text));
  tag = {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
  return {};
}

template <typename T>
Outcome set_option(std::vector<T>& field, std::string_view text) {
  field.clear();
  if (text.empty() && std::is_same_v<T, std::string>) return {};
  for (std::string_view item : text::split(text, ',')) {
    item = text::trim(item);
    if (item.empty()) return std::unexpected("a value is missing");
    if (Outcome outcome = set_option(field.emplace_back(), item); !outcome) return outcome;
  }
  return {};
}

template <typename T>
ConnectionOption option_for(std::string_view name, T& field) {
  return {name, [&field](std::string_view text) { return set_option(field, text); },
          std::is_same_v<T, std::string> || std::is_same_v<T, std::vector<std::string>>};
}

ConnectionOption command_option(std::string_view name, std::string& field) {
  return {name,
          [&field](std::string_view text) -> Outcome {
            if (const auto words = expand_command(text, {}); !words)
              return std::unexpected(words.error());
            return set_option(field, text);
          },
          true};
}

ConnectionOption pool_size_option(std::optional<int>& field) {
  return {"pool_size", [&field](std::string_view text) {
            return store_unless_unset(field, text, values::parse_pool_size(text));
          }};
}

// An empty list would match every request, which a template with a variable missing does not mean.
template <typename T>
ConnectionOption match_option(std::string_view name, std::vector<T>& field) {
  return {name,
          [&field](std::string_view text) -> Outcome {
            if (text.empty()) return std::unexpected("a value is missing");
            return set_option(field, text);
          },
          !std::is_integral_v<T>};
}

template <typename Field, typename Parse>
ConnectionOption parsed_option(std::string_view name, Field& field, Parse parse) {
  return {name,
          [&field, parse](std::string_view text) { return values::store(field, parse(text)); }};
}

std::vector<ConnectionOption> options_of(DatabaseConfig& database) {
  return {
      option_for("dbname", database.dbname),
      option_for("host", database.hosts),
      option_for("port", database.ports),
      option_for("load_balance_hosts", database.load_balance_hosts),
      option_for("target_session_attrs", database.target_session_attrs),
      option_for("max_replica_lag", database.max_replica_lag),
      option_for("read_from", database.read_from),
      option_for("read_consistency", database.read_consistency),
      option_for("user", database.user),
      option_for("password", database.password),
      command_option("password_command", database.password_command),
      option_for("auth_user", database.auth_user),
      option_for("auth_query", database.auth_query),
      option_for("auth_dbname", database.auth_dbname),
      option_for("client_encoding", database.client_encoding),
      option_for("datestyle", database.datestyle),
      option_for("timezone", database.timezone),
      option_for("application_name", database.application_name),
      option_for("connect_query", database.connect_query),
      option_for("pool_mode", database.pool_mode),
      pool_size_option(database.pool_size),
      option_for("min_pool_size", database.min_pool_size),
      option_for("reserve_pool_size", database.reserve_pool_size),
      option_for("reserve_pool", database.reserve_pool_size),
      option_for("max_pinned_servers", database.max_pinned_servers),
      option_for("max_db_connections", database.max_db_connections),
      option_for("max_db_client_connections", database.max_db_client_connections),
      option_for("server_lifetime", database.server_lifetime),
      option_for("query_wait_timeout", database.query_wait_timeout),
      option_for("session_tracking", database.session_tracking),
      option_for("session_state_functions", database.session_state_functions),
      option_for("shared_pipelines", database.shared_pipelines),
  };
}

std::vector<ConnectionOption> options_of(UserConfig& user) {
  return {
      command_option("password_command", user.password_command),
      option_for("pool_mode", user.pool_mode),
      pool_size_option(user.pool_size),
      option_for("reserve_pool_size", user.reserve_pool_size),
      option_for("max_user_connections", user.max_user_connections),
      option_for("max_user_client_connections", user.max_user_client_connections),
      option_for("query_timeout", user.query_timeout),
      option_for("query_wait_timeout", user.query_wait_timeout),
      option_for("transaction_timeout", user.transaction_timeout),
      option_for("idle_transaction_timeout", user.idle_transaction_timeout),
      option_for("client_idle_timeout", user.client_idle_timeout),
  };
}

constexpr int kHeaviest = 1000;

std::vector<ConnectionOption> options_of(ClassConfig& its) {
  return {
      match_option("user", its.users),
      match_option("database", its.databases),
      match_option("application", its.applications),
      match_option("tag", its.tags),
      match_option("fingerprint", its.fingerprints),
      parsed_option("max_servers", its.max_servers,
                    [](auto text) { return values::parse_integer(text); }),
      parsed_option("weight", its.weight,
                    [](auto text) { return values::parse_integer(text, 1, kHeaviest); }),
      parsed_option("max_wait", its.max_wait, values::parse_seconds),
      parsed_option("mode", its.mode,
                    [](auto text) { return values::parse_keyword<ClassMode>(text); }),
  };
}

std::vector<ConnectionOption> options_of(PeerConfig& peer) {
  return {
      option_for("host", peer.host),
      option_for("port", peer.port),
      option_for("pool_size", peer.pool_size),
  };
}

template <typename Entry>
ParsedEntry<Entry> entry_unless(Entry entry, std::vector<std::string> errors) {
  if (!errors.empty()) return std::unexpected(std::move(errors));
  return entry;
}

}  // namespace

bool DatabaseConfig::same_server_as(const DatabaseConfig& other) const {
  const auto identity = [](const DatabaseConfig& d) {
    return std::tie(d.dbname, d.hosts, d.ports, d.user, d.password, d.client_encoding, d.datestyle,
                    d.timezone, d.application_name, d.connect_query);
  };
  return identity(*this) == identity(other) && target() == other.target() &&
         reads_from_standbys() == other.reads_from_standbys();
}

ParsedEntry<DatabaseConfig> parse_database(std::string_view name, std::string_view options) {
  DatabaseConfig database{.name = std::string(name)};
  std::vector<std::string> errors = read_connection_string(options, options_of(database));
  if (database.dbname.empty() && name != "*") database.dbname = name;

  if (errors.empty() && database.ports.size() > 1 &&
      database.ports.size() != database.hosts.size()) {
    errors.push_back(fmt::format("there are {} ports for {} hosts; give one, or one for each",
                                 database.ports.size(), database.hosts.size()));
  }
  if (!database.password.empty() && !database.password_command.empty()) {
    errors.emplace_back("give password or password_command, not both");
  }
  if (database.reads_from_standbys() && database.target() != TargetSessionAttrs::ReadWrite &&
      database.target() != TargetSessionAttrs::Primary) {
    errors.emplace_back(
        "read_from=standbys needs target_session_attrs=read-write, to find the writer");
  }
  if (name == kConsoleDatabase) errors.emplace_back("this name is reserved for the console");
  return entry_unless(std::move(database), std::move(errors));
}

ParsedEntry<UserConfig> parse_user(std::string_view name, std::string_view options) {
  UserConfig user{.name = std::string(name)};
  std::vector<std::string> errors = read_connection_string(options, options_of(user));
  return entry_unless(std::move(user), std::move(errors));
}

ParsedEntry<ClassConfig> parse_class(std::string_view name, std::string_view options) {
  ClassConfig its{.name = std::string(name)};
  std::vector<std::string> errors = read_connection_string(options, options_of(its));
  return entry_unless(std::move(its), std::move(errors));
}

ParsedEntry<PeerConfig> parse_peer(std::string_view id, std::string_view options) {
  PeerConfig peer;
  std::vector<std::string> errors = read_connection_string(options, options_of(peer));
  if (errors.empty() && peer.host.empty()) errors.emplace_back("it needs a host");
  if (peer.host.contains(',')) errors.emplace_back("a peer has one host, not a list");
  if (const Outcome read = values::store(peer.id, values::parse_integer(id, 1, kMaxPeerId));
      !read) {
    errors.push_back("its id: " + read.error());
  }
  return entry_unless(std::move(peer), std::move(errors));
}

bool is_database_option(std::string_view key) {
  DatabaseConfig database;
  return find_option(options_of(database), key) != nullptr;
}

bool is_user_option(std::string_view key) {
  UserConfig user;
  return find_option(options_of(user), key) != nullptr;
}

}  // namespace cistern
