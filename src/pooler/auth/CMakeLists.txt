find_package(OpenSSL 3 REQUIRED)
pkg_check_modules(LIBIDN REQUIRED IMPORTED_TARGET GLOBAL libidn)
cistern_library(DEPENDS pooler_config LINKS OpenSSL::Crypto PkgConfig::LIBIDN)
