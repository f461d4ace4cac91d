cistern_library(DEPENDS pooler_wire)
