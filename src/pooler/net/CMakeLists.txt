find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(LIBCARES REQUIRED IMPORTED_TARGET GLOBAL libcares>=1.18)

cistern_library(
  DEPENDS pooler_environment
  LINKS OpenSSL::SSL PkgConfig::LIBCARES fmt::fmt)
