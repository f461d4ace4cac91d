cistern_library(DEPENDS pooler_pool)
