cistern_library(DEPENDS common pooler_config LINKS absl::strings fmt::fmt)
