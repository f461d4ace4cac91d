#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/effects.h"

namespace cistern {

// The fields of a Parse message after the name: the SQL and its parameter types. The clients of one
// worker share those that are equal.
using Definition = std::shared_ptr<const std::string>;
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
  std::uint64_t definition_hash;
  Definition definition;
  std::string resolved_types;  // the server's ParameterDescription; empty until known
  Shape shape;
  SqlEffects effects;  // of its text alone: what its names reach is found each time that it runs
  // Nothing until it is needed, and then 0 unless it only reads; see SqlAnalysis.
  std::optional<std::uint64_t> read_fingerprint;
  std::string source;  // the query string with its PREPARE, if that made it
  // Its Parse failed or was skipped. Without tracking it can be bound all the same, as through
  // PgBouncer, which some drivers rely on; the name is free for another Parse.
  bool skipped = false;
};

// The pooler's own statements and portals have names that begin so.
constexpr std::string_view kOwnPrefix = "_cistern_";

// The statements that exist on one server.
struct ServerStatements {
  // A definition, and a hash of the settings that parsing it may depend on.
  struct Key {
    Definition definition;
    std::uint64_t definition_hash = 0;
    std::uint64_t settings = 0;

    bool operator==(const Key& other) const {
      return settings == other.settings &&
             (definition == other.definition || *definition == *other.definition);
    }
    struct Hash {
      std::size_t operator()(const Key& key) const {
        return key.definition_hash ^ (key.settings * 0x9e3779b97f4a7c15);
      }
    };
  };

  // Shared by all clients, under a name that is never used twice.
  struct Copy {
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

  absl::flat_hash_map<Key, Copy, Key::Hash> copies;
  std::vector<Literal> literals;
  std::vector<std::string_view> kept;     // the names of the Prelude's own
  std::vector<std::string> unused_names;  // names that nothing uses, still to be closed
  std::uint64_t clock = 0;
};

}  // namespace cistern
