#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/effects.h"

namespace cistern {

// The fields of a Parse message after the name: the SQL and its parameter types. Equal definitions
// are stored once in the process, so their addresses compare as their contents do.
using Definition = std::shared_ptr<const std::string>;
Definition intern_definition(std::string_view fields);
inline std::string_view sql_of(std::string_view fields) {
  return fields.substr(0, fields.find('\0'));
}

// The types that a statement takes and gives, as the server resolved them. The same SQL has another
// shape after DDL or under another search_path, and a client decodes rows by the one that it saw.
struct Shape {
  std::uint64_t parameters = 0;  // hashes; 0 until known
  std::uint64_t columns = 0;
  bool returns_rows = false;

  bool known() const { return columns != 0; }
  bool operator==(const Shape&) const = default;
};
std::uint64_t hash_parameter_description(std::string_view body);
std::uint64_t hash_row_description(std::string_view body);

// A client's named statement, whether Parse or PREPARE made it.
struct Statement {
  explicit Statement(std::string_view fields);

  // Ids rise, across all threads.
  static std::uint64_t latest_id();

  // What it counts towards max_session_state.
  std::size_t bytes() const {
    return definition->size() + source.size() + sizeof(Statement) + kMaxNameLength;
  }

  std::uint64_t id;
  Definition definition;
  std::string resolved_types;  // the server's ParameterDescription; empty until known
  Shape shape;
  SqlEffects effects;  // of its text alone: what its names reach is found each time that it runs
  std::string source;  // the query string with its PREPARE, if that made it
  // Its Parse failed or was skipped. Without tracking it can be bound all the same, as through
  // PgBouncer, which some drivers rely on; the name is free for another Parse.
  bool skipped = false;
};

// Ids stay unique across a live upgrade.
void continue_statement_ids(std::uint64_t last);

// The pooler's own statements and portals have names that begin so.
constexpr std::string_view kOwnPrefix = "_cistern_";

// The statements that exist on one server.
struct ServerStatements {
  // A definition, and a hash of the settings that parsing it may depend on.
  using Key = std::pair<const std::string*, std::uint64_t>;

  // Shared by all clients, under a name that is never used twice.
  struct Copy {
    Definition definition;
    std::string name;
    Shape shape;
    std::uint64_t made_for = 0;    // a Statement's id
    std::uint64_t made_after = 0;  // the latest id at the time
    std::uint64_t last_used = 0;
  };

  // Under its client's own name, for SQL's EXECUTE and DEALLOCATE to find.
  struct Literal {
    std::string name;
    std::uint64_t statement = 0;  // its id, or 0 for an empty stand-in that only holds the name
  };

  absl::flat_hash_map<Key, Copy> copies;
  std::vector<Literal> literals;
  std::vector<std::string> strays;  // names that nothing uses, still to be closed
  std::uint64_t clock = 0;
};

}  // namespace cistern
