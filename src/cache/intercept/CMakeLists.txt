cistern_library(DEPENDS cache_store)
