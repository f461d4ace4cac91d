# Each part's targets make a GoogleTest program that replays corpus/, or with CISTERN_FUZZ a
# libFuzzer program. See docs/internals/testing.md.

if(CISTERN_FUZZ)
  add_library(fuzz_driver OBJECT fuzzer_main.cpp)
  target_link_options(fuzz_driver PUBLIC -fsanitize=fuzzer)
else()
  add_compile_options(-O0 -U_FORTIFY_SOURCE)
  add_library(fuzz_driver OBJECT replay_test.cpp)
  target_compile_definitions(fuzz_driver PRIVATE CISTERN_CORPUS="${CMAKE_CURRENT_SOURCE_DIR}/corpus")
  target_link_libraries(fuzz_driver PUBLIC GTest::gtest_main)
  # Nothing links this, but it keeps the file compiling and linted.
  add_library(fuzz_entry_points OBJECT fuzzer_main.cpp)
endif()

# fuzz_part(part library...) sets `program`.
function(fuzz_part part)
  file(GLOB sources CONFIGURE_DEPENDS ${part}/*.cpp)
  set(program ${part}_fuzz)
  if(NOT CISTERN_FUZZ)
    set(program ${part}_fuzz_test)
    set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
    add_test(NAME ${part}_fuzz COMMAND ${program})
  endif()
  add_executable(${program} ${sources})
  set_target_properties(${program} PROPERTIES UNITY_BUILD ON)
  target_include_directories(${program} PRIVATE .)
  target_link_libraries(${program} PRIVATE fuzz_driver ${ARGN})
  set(program ${program} PARENT_SCOPE)
endfunction()

if(CISTERN_POOLER)
  fuzz_part(pooler pooler_upgrade)
  # Of the layers with sockets, only one file is needed.
  target_sources(${program} PRIVATE ${PROJECT_SOURCE_DIR}/src/pooler/admin/command.cpp)
  target_include_directories(${program} PRIVATE
    $<TARGET_PROPERTY:pooler_admin,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_options(${program} PRIVATE LINKER:--wrap=fopen)  # see pooler/files.cpp
endif()
if(CISTERN_INSIGHTS)
  fuzz_part(insights insights_logs)
endif()
if(CISTERN_CACHE)
  fuzz_part(cache cache_store)
endif()
