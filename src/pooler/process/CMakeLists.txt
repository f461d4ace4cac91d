option(CISTERN_SYSTEMD "Notify systemd, if libsystemd is found" ON)

cistern_library(DEPENDS pooler_config pooler_io LINKS fmt::fmt)

if(CISTERN_SYSTEMD)
  pkg_check_modules(LIBSYSTEMD IMPORTED_TARGET GLOBAL libsystemd)
endif()
if(CISTERN_SYSTEMD AND LIBSYSTEMD_FOUND)
  target_link_libraries(pooler_process PRIVATE PkgConfig::LIBSYSTEMD)
  target_compile_definitions(pooler_process PRIVATE CISTERN_HAVE_SYSTEMD)
endif()
