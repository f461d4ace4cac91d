#pragma once

#include <absl/container/flat_hash_map.h>

#include "pooler/catalog/catalog.h"

namespace cistern {

// Keeps functions' sources while a catalog is read, since only its end shows which of them are
// helpers. A name has the sources of all its functions, or none.
class SourceStore {
 public:
  // `signature` is as in the catalog's row; without one the name has no sources.
  void add(std::string_view name, std::string_view language, std::string_view signature,
           std::string_view body);
  // The name may run code that is in no source.
  void rule_out(std::string_view name);
  std::shared_ptr<const Sources> find(std::string_view name) const;

 private:
  absl::flat_hash_map<std::string, std::shared_ptr<Sources>> by_name_;  // null if ruled out
  std::size_t bytes_ = 0;
};

}  // namespace cistern
