pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)
cistern_library(LINKS PkgConfig::XXHASH fmt::fmt)
