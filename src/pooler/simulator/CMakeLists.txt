cistern_library(DEPENDS pooler_session pooler_pool pooler_cluster EXCLUDE main.cpp)

add_executable(cistern-simulator main.cpp)
target_link_libraries(cistern-simulator PRIVATE pooler_simulator)
