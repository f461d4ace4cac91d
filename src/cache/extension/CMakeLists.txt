find_program(PG_CONFIG pg_config REQUIRED DOC "pg_config of the server to build cistern_cache for")

foreach(item version includedir includedir-server libdir pkglibdir sharedir)
  execute_process(COMMAND ${PG_CONFIG} --${item} OUTPUT_VARIABLE pg_${item}
    OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endforeach()
if(NOT pg_version MATCHES "^PostgreSQL 1[5-8][^0-9]")
  message(FATAL_ERROR "cistern_cache supports PostgreSQL 15 to 18, but ${PG_CONFIG} is for "
    "${pg_version}; set PG_CONFIG, or -DCISTERN_CACHE=OFF")
endif()
if(NOT EXISTS ${pg_includedir-server}/postgres.h)
  message(FATAL_ERROR "The server headers of ${pg_version} are missing from "
    "${pg_includedir-server}; install them (postgresql-server-dev-N), or set -DCISTERN_CACHE=OFF")
endif()
find_library(libpq pq PATHS ${pg_libdir} NO_DEFAULT_PATH NO_CACHE REQUIRED)

cistern_library(DEPENDS cache_intercept LINKS ${libpq} ${CMAKE_DL_LIBS})
target_include_directories(cache_extension SYSTEM PRIVATE ${pg_includedir-server})
# Last, because a conda prefix has its own copies of other libraries' headers beside libpq's.
target_compile_options(cache_extension PRIVATE -idirafter${pg_includedir})

# conda-forge's server headers ask for xlocale.h, which glibc has dropped.
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/compat/xlocale.h CONTENT "#include <locale.h>\n")
target_include_directories(cache_extension SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/compat)

add_library(cistern_cache MODULE $<TARGET_OBJECTS:cache_extension>)
target_link_libraries(cistern_cache PRIVATE cache_extension)
set_target_properties(cistern_cache PROPERTIES
  PREFIX ""
  LINKER_LANGUAGE CXX
  INSTALL_RPATH_USE_LINK_PATH ON)

# These go where the server looks for them, whatever the install prefix. DESTDIR applies.
install(TARGETS cistern_cache LIBRARY DESTINATION ${pg_pkglibdir} COMPONENT cache)
install(FILES cistern_cache.control cistern_cache--1.0.sql cistern_cache--1.0--1.1.sql
  DESTINATION ${pg_sharedir}/extension COMPONENT cache)
