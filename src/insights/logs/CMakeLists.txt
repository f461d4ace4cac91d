cistern_library(DEPENDS insights_text LINKS LibArchive::LibArchive simdjson::simdjson)
