find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(LIBCARES REQUIRED IMPORTED_TARGET GLOBAL libcares>=1.18)

cistern_library(
  DEPENDS pooler_environment
  LINKS OpenSSL::SSL PkgConfig::LIBCARES fmt::fmt)

# What replaces ares_query and ares_parse_soa_reply came with c-ares 1.28, after Debian 12's.
target_compile_definitions(pooler_net PRIVATE CARES_NO_DEPRECATED)
