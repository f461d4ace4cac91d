#pragma once

#include <string_view>

namespace cistern {

// SQL that is sent so often that a server may keep it prepared, under this name.
struct Routine {
  std::string_view name;
  std::string_view sql;
};

// Prepared on a server with cached numbers, for Sequences to confirm the catalog by.
constexpr std::string_view kVersionsName = "_cistern_versions";

// What removes all that users' code can have left in a session.
namespace scrub_sql {

// The last client's default may be a level at which a transaction waits to begin.
constexpr Routine kBegin{"_cistern_begin", "BEGIN ISOLATION LEVEL READ COMMITTED"};
constexpr Routine kResetAll{"_cistern_reset", "RESET ALL"};
constexpr Routine kResetRole{"_cistern_role", "RESET ROLE"};
constexpr Routine kCloseAll{"_cistern_close", "CLOSE ALL"};
constexpr Routine kUnlisten{"_cistern_unlisten", "UNLISTEN *"};
constexpr Routine kDiscardTemp{"_cistern_temp", "DISCARD TEMP"};
constexpr Routine kUnlock{"_cistern_unlock", "SELECT pg_catalog.pg_advisory_unlock_all()"};
constexpr Routine kDiscardSequences{"_cistern_sequences", "DISCARD SEQUENCES"};
constexpr Routine kCommit{"_cistern_commit", "COMMIT"};

// From a strong source, which takes PostgreSQL 13.
constexpr Routine kReseed{
    "_cistern_seed",
    "SELECT pg_catalog.setseed(pg_catalog.float8div(pg_catalog.uuid_hash_extended("
    "pg_catalog.gen_random_uuid(), 0), 9223372036854775808))"};

// The extension may be in any schema. Only a superuser can make a function in C, language 13.
constexpr Routine kDisconnect{
    "_cistern_foreign",
    "SELECT pg_catalog.query_to_xml(pg_catalog.concat('SELECT ',"
    " pronamespace::pg_catalog.regnamespace, '.', proname, '()'), false, false, '')"
    " FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=) 'postgres_fdw_disconnect_all'"
    " AND prolang OPERATOR(pg_catalog.=) 13::pg_catalog.oid"};
// Only an error tells that there is no unnamed connection.
constexpr Routine kCloseLinks{
    "_cistern_links",
    "DO $$ DECLARE s pg_catalog.regnamespace; BEGIN FOR s IN SELECT pronamespace"
    " FROM pg_catalog.pg_proc WHERE proname OPERATOR(pg_catalog.=) 'dblink_get_connections'"
    " AND prolang OPERATOR(pg_catalog.=) 13::pg_catalog.oid LOOP EXECUTE pg_catalog.format("
    "'SELECT %s.dblink_disconnect(n) FROM pg_catalog.unnest(%s.dblink_get_connections()) n', s, s);"
    " EXECUTE pg_catalog.format('SELECT %s.dblink_disconnect()', s); END LOOP;"
    " EXCEPTION WHEN connection_does_not_exist OR insufficient_privilege THEN END $$"};

}  // namespace scrub_sql
}  // namespace cistern
