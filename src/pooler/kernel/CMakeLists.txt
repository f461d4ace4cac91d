pkg_check_modules(LIBURING REQUIRED IMPORTED_TARGET liburing>=2.3)
cistern_library(DEPENDS pooler_io LINKS PkgConfig::LIBURING Threads::Threads)
