find_package(Protobuf REQUIRED)

# The generated code is a library of its own, so that our warnings and linters leave it alone. It is
# linked statically, which keeps only what is used.
set(generated ${CMAKE_BINARY_DIR}/generated)
set(schema ${generated}/pooler/upgrade/handover.pb)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${schema}.cc ${schema}.h
  COMMAND protobuf::protoc --cpp_out=${generated} -I${PROJECT_SOURCE_DIR}/src pooler/upgrade/handover.proto
  DEPENDS handover.proto)
find_library(PROTOBUF_LITE NAMES libprotobuf-lite.a protobuf-lite REQUIRED)
add_library(handover_schema STATIC ${schema}.cc)
set_target_properties(handover_schema PROPERTIES UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(handover_schema PRIVATE -w -Os)
target_include_directories(handover_schema SYSTEM PUBLIC ${generated})
target_link_libraries(handover_schema PUBLIC ${PROTOBUF_LITE})

cistern_library(DEPENDS pooler_engine LINKS handover_schema)
