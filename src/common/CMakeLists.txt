find_package(absl REQUIRED)
cistern_library(LINKS absl::strings TEST_LINKS pg_query)
add_subdirectory(http)
