cistern_library(DEPENDS insights_text LINKS absl::flat_hash_map absl::flat_hash_set SQLite::SQLite3)
