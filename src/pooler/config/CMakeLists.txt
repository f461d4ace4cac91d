find_package(fmt REQUIRED)
cistern_library(LINKS fmt::fmt)

if(TARGET pooler_config_test)
  target_compile_definitions(pooler_config_test PRIVATE CISTERN_DOCS="${PROJECT_SOURCE_DIR}/docs")
endif()
