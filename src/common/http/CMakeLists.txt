pkg_check_modules(LIBMICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
cistern_library(DEPENDS common common_posix LINKS PkgConfig::LIBMICROHTTPD)
