pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
find_package(Threads REQUIRED)
cistern_library(LINKS PkgConfig::XXHASH Threads::Threads)
