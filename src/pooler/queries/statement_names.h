#pragma once

#include "pooler/queries/query_table.h"

namespace cistern {

// Which record each name of a statement or portal stands for. It forgets the one that was used
// longest ago when it is full, since names can go by ways that it does not see.
class StatementNames {
 public:
  explicit StatementNames(std::size_t capacity) : capacity_(capacity) {}

  // Null if it is not known, in both directions.
  QueryRecord* find(std::string_view name);
  void set(std::string_view name, QueryRecord* record);
  void clear();

 private:
  struct Named {
    QueryRef record;
    std::uint64_t used = 0;
  };

  const std::size_t capacity_;
  QueryRef unnamed_;
  absl::flat_hash_map<std::uint64_t, Named> named_;  // by the hash of the name
  std::uint64_t clock_ = 0;
};

}  // namespace cistern
