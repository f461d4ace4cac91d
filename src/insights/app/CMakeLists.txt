cistern_library(DEPENDS insights_web EXCLUDE main.cpp)

add_executable(cistern-insights main.cpp)
target_link_libraries(cistern-insights PRIVATE insights_app CLI11::CLI11)
# Parsing flags takes no time, and optimizing CLI11's templates takes a lot.
target_compile_options(cistern-insights PRIVATE -O0)
install(TARGETS cistern-insights COMPONENT insights)
