cistern_library(DEPENDS common pooler_config pooler_wire)
