find_package(fmt REQUIRED)
pkg_check_modules(ICU REQUIRED IMPORTED_TARGET GLOBAL icu-uc)
cistern_library(DEPENDS common LINKS fmt::fmt PkgConfig::ICU)

if(TARGET pooler_config_test)
  target_compile_definitions(pooler_config_test PRIVATE CISTERN_DOCS="${PROJECT_SOURCE_DIR}/docs")
endif()
