#pragma once

#include <initializer_list>

#include "pooler/catalog/knowledge.h"

namespace cistern {

// Rows for the catalog of an imagined database.
namespace catalog_row {
inline CatalogBuilder::Row table(std::string_view name) { return {'r', name, '=', "r", "false"}; }
inline CatalogBuilder::Row built_in(std::string_view name) { return {'f', name, '=', "", ""}; }
inline CatalogBuilder::Row function(std::string_view name, std::string_view body) {
  return {'f', name, 'b', "plpgsql v false", body};
}
}  // namespace catalog_row

inline std::shared_ptr<const Catalog> catalog_of(std::initializer_list<CatalogBuilder::Row> rows) {
  CatalogBuilder builder;
  for (const CatalogBuilder::Row& row : rows) builder.add(row);
  return std::make_shared<const Catalog>(std::move(builder).finish());
}

}  // namespace cistern
