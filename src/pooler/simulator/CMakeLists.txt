cistern_library(DEPENDS pooler_upgrade EXCLUDE main.cpp)

add_executable(cistern-simulator main.cpp)
target_link_libraries(cistern-simulator PRIVATE pooler_simulator)
