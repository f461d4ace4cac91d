cistern_library(
  DEPENDS common pooler_base pooler_config pooler_wire
  LINKS absl::flat_hash_map absl::flat_hash_set absl::hash absl::strings fmt::fmt)
