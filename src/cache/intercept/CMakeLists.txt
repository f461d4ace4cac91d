cistern_library(DEPENDS cache_store)

# The hooks call libc themselves, so they can be tested only from a library, as the server loads
# them. A sanitizer keeps the file calls inside the program, where there is nothing to rebind.
if(CISTERN_TESTS AND NOT CISTERN_SANITIZE)
  add_library(cache_hooked_library SHARED hooked/library.cpp)
  target_link_libraries(cache_hooked_library PRIVATE cache_intercept)
  add_executable(cache_hooked_test hooked/program_test.cpp)
  target_compile_options(cache_hooked_test PRIVATE -O0 -U_FORTIFY_SOURCE)
  target_link_libraries(cache_hooked_test PRIVATE cache_hooked_library GTest::gtest_main)
  set_target_properties(cache_hooked_library cache_hooked_test PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  add_test(NAME cache_hooked COMMAND cache_hooked_test)
endif()
