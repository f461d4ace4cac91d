cistern_library(DEPENDS pooler_notify LINKS absl::btree)
