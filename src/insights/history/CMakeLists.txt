cistern_library(DEPENDS insights_text LINKS absl::flat_hash_map SQLite::SQLite3)
