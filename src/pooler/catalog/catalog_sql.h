#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// The queries that read a database's catalog. Each is one simple Query that needs no privilege
// beyond those that every role has by default, locks no user's relation, and changes nothing.
// CatalogBuilder takes their rows.

namespace cistern {

// How far a reading of the whole catalog has got: the last OID of each kind.
struct CatalogCursor {
  std::uint32_t relation = 0;
  std::uint32_t function = 0;
  std::uint32_t type = 0;

  bool operator==(const CatalogCursor&) const = default;
};

// The next part of the whole, short enough that a client may wait behind it. The first has the
// versions too.
std::string catalog_part_sql(const CatalogCursor& after, int server_version);

// The objects with these names, which are in the server's encoding.
std::string catalog_lookup_sql(std::span<const std::string> names, bool with_ambient,
                               int server_version);
// Which of the views that describe code the role may read.
std::string readable_views_sql();
// A lookup for a role that may not read the catalog's tables. It finds only what those `views` show
// and what the session's search_path gives for each name, and marks every name as opaque.
std::string restricted_lookup_sql(std::span<const std::string> names,
                                  std::span<const std::string> views, bool avoids_locks);
// All functions that may make a custom setting; for a `restricted` role, as far as
// information_schema shows them.
std::string setting_functions_sql(bool restricted, int server_version);

// Values that change when functions, views and policies do, or when relations, triggers and
// constraints do. The second takes much longer in a database with many tables.
std::string catalog_versions_sql(bool of_code, bool of_relations);
// Both as one row. It needs pg_catalog first on the search_path.
std::string_view versions_row_sql();

// These fail unless their parameter is the present version of the code, or a name under which no
// relation has a view's query, a policy or a foreign server behind it.
std::string_view code_check_sql();
std::string_view relation_check_sql();
// Likewise if a user's function has that name, unless it is in C.
std::string_view function_check_sql();

}  // namespace cistern
