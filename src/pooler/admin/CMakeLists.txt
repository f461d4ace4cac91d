pkg_check_modules(LIBPROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

cistern_library(DEPENDS common_http pooler_runtime LINKS PkgConfig::LIBPROMETHEUS)
