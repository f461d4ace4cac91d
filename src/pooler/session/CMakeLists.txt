cistern_library(
  DEPENDS common pooler_wire pooler_config pooler_auth
  LINKS absl::flat_hash_map absl::hash fmt::fmt)
