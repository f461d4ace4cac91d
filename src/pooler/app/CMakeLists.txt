cistern_library(DEPENDS pooler_admin EXCLUDE main.cpp)

add_executable(cistern main.cpp)
target_link_libraries(cistern PRIVATE pooler_app)
install(TARGETS cistern COMPONENT pooler)
