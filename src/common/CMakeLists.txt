cistern_library(TEST_LINKS pg_query)
