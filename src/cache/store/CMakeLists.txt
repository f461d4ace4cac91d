pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(CACHE_URING REQUIRED liburing>=2.3)
find_package(Threads REQUIRED)
# liburing by name and not by path: a server that brings its own copy has already loaded that.
cistern_library(DEPENDS common_posix LINKS PkgConfig::XXHASH ${CACHE_URING_LDFLAGS} Threads::Threads)
target_include_directories(cache_store SYSTEM PRIVATE ${CACHE_URING_INCLUDE_DIRS})

if(CISTERN_TESTS)
  set(released ${CMAKE_CURRENT_BINARY_DIR}/released)
  file(ARCHIVE_EXTRACT INPUT ${PROJECT_SOURCE_DIR}/tests/cache/files-of-0.1.0.tar.gz
    DESTINATION ${released})
  target_compile_definitions(cache_store_test PRIVATE CISTERN_RELEASED_FILES="${released}")
endif()
