pkg_check_modules(LIBMICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
pkg_check_modules(LIBPROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

cistern_library(
  DEPENDS pooler_runtime
  LINKS PkgConfig::LIBMICROHTTPD PkgConfig::LIBPROMETHEUS)
