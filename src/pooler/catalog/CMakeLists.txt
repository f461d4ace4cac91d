cistern_library(
  DEPENDS pooler_sql pooler_wire
  LINKS absl::flat_hash_map absl::flat_hash_set absl::hash)
