find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(LibArchive REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(simdjson REQUIRED)
find_package(SQLite3 3.35 REQUIRED) # for RETURNING
find_package(Threads REQUIRED)
pkg_check_modules(INSIGHTS_PQ REQUIRED IMPORTED_TARGET libpq)

# insights_embed(target header file...)
#
# Writes `header` for the target to include. It defines kEmbedded, an array of {name, contents}.
# This happens when CMake configures, so that linting needs no build.
function(insights_embed target header)
  set(rows "")
  foreach(path IN LISTS ARGN)
    get_filename_component(name ${path} NAME)
    file(READ ${path} hex HEX)
    string(LENGTH "${hex}" digits)
    math(EXPR size "${digits} / 2")
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
    string(APPEND rows "    {\"${name}\", {\"${escaped}\", ${size}}},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/embedded)
  file(CONFIGURE OUTPUT ${folder}/${header} @ONLY CONTENT "#include <string_view>
#include <utility>
static constexpr std::pair<std::string_view, std::string_view> kEmbedded[] = {
@rows@};
")
  target_include_directories(${target} SYSTEM PRIVATE ${folder})
endfunction()

# One unit a folder, so that the libraries' large headers are parsed once.
set(CMAKE_UNITY_BUILD ON)

# Folders are added from the lowest layer up.
add_subdirectory(text)
add_subdirectory(logs)
add_subdirectory(churn)
add_subdirectory(history)
add_subdirectory(collect)
add_subdirectory(findings)
add_subdirectory(web)
add_subdirectory(app)

if(CISTERN_TESTS)
  add_subdirectory(${PROJECT_SOURCE_DIR}/bench/insights bench)
endif()
