# cistern_library([DEPENDS folder...] [LINKS library...] [TEST_LINKS library...] [EXCLUDE file...])
#
# Makes the current folder a static library named for its path (src/pooler/wire: pooler_wire), and
# its *_test.cpp files a GoogleTest program (build/*/tests/pooler_wire_test).
#
# This enforces the layering. A folder can depend only on folders added before it, and its include
# path holds links to itself and to those dependencies alone, so any other #include fails.
function(cistern_library)
  cmake_parse_arguments(ARG "" "" "DEPENDS;LINKS;TEST_LINKS;EXCLUDE" ${ARGN})
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE "/" "_" name ${folder})

  foreach(dependency IN LISTS ARG_DEPENDS)
    if(NOT TARGET ${dependency})
      message(FATAL_ERROR "${name} cannot depend on ${dependency}: it is not a lower layer")
    endif()
  endforeach()

  set(include_root ${CMAKE_BINARY_DIR}/include/${name})
  get_filename_component(parent ${include_root}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${folder} SYMBOLIC)

  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  set(tests ${sources})
  list(FILTER tests INCLUDE REGEX "_test\\.cpp$")
  list(REMOVE_ITEM sources ${tests} ${ARG_EXCLUDE})

  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${include_root})
  target_link_libraries(${name} PUBLIC ${ARG_DEPENDS} ${ARG_LINKS})

  if(CISTERN_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE ${name} ${ARG_TEST_LINKS} GTest::gmock GTest::gtest_main)
    # GoogleTest's headers and macros dominate these builds: parse them once, and do not optimize.
    target_compile_options(${name}_test PRIVATE -O0 -U_FORTIFY_SOURCE)
    set_target_properties(${name}_test PROPERTIES
      UNITY_BUILD ON
      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()
