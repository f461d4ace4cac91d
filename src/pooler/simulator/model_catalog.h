#pragma once

#include "pooler/catalog/builder.h"
#include "pooler/simulator/world.h"
#include "pooler/wire/buffer.h"

namespace cistern::simulator {

// The code in the model's databases, and the answers to the pooler's questions about it.
class ModelCatalog {
 public:
  explicit ModelCatalog(World& world);

  // As by DDL on a direct connection, which changes nothing that the workload uses.
  void touch() { ++version_; }
  int version() const { return version_; }
  // Writes the replies to `sql`, less ReadyForQuery, if it is such a question.
  bool answer(std::string_view sql, Buffer& out) const;

 private:
  World& world_;
  std::vector<CatalogBuilder::Row> rows_;
  int version_ = 1;
};

}  // namespace cistern::simulator
