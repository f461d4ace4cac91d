cistern_library(DEPENDS insights_text LINKS LibArchive::LibArchive simdjson::simdjson)
# Reading a line takes many small steps in several files. As one unit they can be inlined into
# the functions marked [[gnu::flatten]].
set_target_properties(insights_logs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
