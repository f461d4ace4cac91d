add_executable(insights-fill-history fill_history.cpp)
target_link_libraries(insights-fill-history PRIVATE insights_history)
set_target_properties(insights-fill-history PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bench)
