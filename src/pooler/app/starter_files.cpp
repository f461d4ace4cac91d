#include "pooler/app/starter_files.h"

#include <fmt/format.h>

#include <filesystem>

#include "pooler/auth/scram_keys.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

constexpr std::string_view kStarterIni = R"(;; Cistern's configuration for {server}.
;; settings.md in the manual lists every setting. After a change, run RELOAD or send SIGHUP.

[databases]
;; The name that clients ask for, and where it leads. Add a line for each database.
{name} = {options}

[pgbouncer]
;; Where clients connect. * is every address; turn TLS on below before you use that.
listen_addr = localhost
listen_port = 6432

;; {mode_reason}
pool_mode = {mode}
max_client_conn = 5000
;; Each pool finds its own size, within what other clients leave of the server's max_connections,
;; which is {max_connections}.
default_pool_size = auto

;; {auth_reason}
auth_type = {auth_type}
auth_file = {folder}/userlist.txt
;; Users who are not in that file are looked up by the function in cistern-auth.sql.
auth_user = cistern_auth
auth_query = SELECT name, secret FROM cistern_auth.lookup($1)
auth_dbname = {auth_dbname}

;; Who may use the console, besides the system user that runs the pooler.
;admin_users = alice
;stats_users = monitoring

;; TLS to the server. Only verify-full, with server_tls_ca_file, proves who the server is.
{settings}
;; TLS from clients.
;client_tls_sslmode = require
;client_tls_cert_file = pooler.crt
;client_tls_key_file = pooler.key

;; Prometheus metrics, /healthz and /readyz.
;metrics_listen = 127.0.0.1:9127
)";

constexpr std::string_view kStarterSql =
    R"(-- Lets the pooler look up one user's secret at a time, and do nothing else.
-- Run it once, as a superuser, in the database that auth_dbname names.
BEGIN;

CREATE ROLE cistern_auth LOGIN PASSWORD '{secret}';
GRANT CONNECT ON DATABASE {database} TO cistern_auth;

CREATE SCHEMA cistern_auth;
REVOKE ALL ON SCHEMA cistern_auth FROM PUBLIC;
GRANT USAGE ON SCHEMA cistern_auth TO cistern_auth;

-- Superusers and replication roles are left out, so that the pooler never holds their secrets.
CREATE FUNCTION cistern_auth.lookup(wanted text, OUT name text, OUT secret text)
RETURNS SETOF record
LANGUAGE sql STABLE STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
  SELECT rolname::text, CASE WHEN rolvaliduntil < now() THEN NULL ELSE rolpassword END
  FROM pg_catalog.pg_authid
  WHERE rolname = wanted::name AND rolcanlogin AND NOT rolsuper AND NOT rolreplication
$$;
REVOKE ALL ON FUNCTION cistern_auth.lookup(text) FROM PUBLIC;
GRANT EXECUTE ON FUNCTION cistern_auth.lookup(text) TO cistern_auth;

COMMIT;
)";

std::string quoted_name(std::string_view name) { return text::quoted(name, '"'); }

// The SQL holds this, so that the password reaches no statement log.
std::string scram_secret_of(std::string_view password) {
  const ScramVerifier its = derive_scram_keys(password, {random_bytes(16), 4096}).verifier();
  return fmt::format("SCRAM-SHA-256${}:{}${}:{}", its.parameters.iterations,
                     base64_encode(its.parameters.salt), base64_encode(bytes_of(its.stored_key)),
                     base64_encode(bytes_of(its.server_key)));
}

std::string starter_ini(const DatabaseUrl& url, const ServerFacts& server,
                        const std::string& folder) {
  DatabaseUrl::Pairs settings = url.settings;
  // Only one host has been seen to have TLS.
  const bool one_host = !url.options.at("host").contains(',');
  settings.emplace("server_tls_sslmode", server.encrypted && one_host ? "require" : "prefer");
  std::string lines;
  for (const auto& [name, value] : settings) {
    const std::filesystem::path absolute = std::filesystem::path(folder) / value;
    lines += fmt::format("{} = {}\n", name, name.ends_with("_file") ? absolute.string() : value);
  }
  const bool plain = percent_encode(url.dbname) == url.dbname;
  return fmt::format(
      kStarterIni, fmt::arg("server", server.description),
      fmt::arg("name", plain ? url.dbname : quoted_name(url.dbname)),
      fmt::arg("auth_dbname", plain ? url.dbname : '"' + url.dbname + '"'),
      fmt::arg("options", url.entry_options()),
      fmt::arg("mode", server.trackable ? "transaction" : "session"),
      fmt::arg("mode_reason",
               server.trackable
                   ? "A client holds a server only for a transaction. Its session state follows it."
                   : "This server is too old for session state to follow a client."),
      fmt::arg("max_connections", server.max_connections),
      fmt::arg("auth_type", server.stores_scram ? "scram-sha-256" : "md5"),
      fmt::arg(
          "auth_reason",
          server.stores_scram
              ? "Clients log in with their PostgreSQL passwords."
              : "This server stores MD5 hashes. Users who have a SCRAM secret still get SCRAM."),
      fmt::arg("folder", folder), fmt::arg("settings", lines));
}

}  // namespace

std::vector<StarterFile> starter_files(const DatabaseUrl& url, const ServerFacts& server,
                                       const std::string& folder) {
  const std::string password = base64_encode(random_bytes(24));
  return {
      {"cistern.ini", starter_ini(url, server, folder)},
      {"userlist.txt", fmt::format("\"cistern_auth\" \"{}\"\n", password), true},
      {"cistern-auth.sql",
       fmt::format(kStarterSql, fmt::arg("secret", scram_secret_of(password)),
                   fmt::arg("database", quoted_name(url.dbname))),
       true},
  };
}

std::string starter_steps(const DatabaseUrl& url, const ServerFacts& server) {
  return fmt::format(
      R"(Found {}, with max_connections = {}.
Wrote cistern.ini, userlist.txt and cistern-auth.sql. Next:

  1. Have a superuser run cistern-auth.sql in the database {}, on the primary.
  2. cistern --check --connect cistern.ini
  3. cistern cistern.ini

Roles then connect to localhost:6432 with their own passwords.{}
)",
      server.description, server.max_connections, quoted_name(url.dbname),
      server.as_superuser
          ? fmt::format("\nSuperusers, such as {}, can do so only if you add them to userlist.txt.",
                        quoted_name(url.user))
          : "");
}

}  // namespace cistern
