cistern_library(DEPENDS pooler_config LINKS fmt::fmt Threads::Threads)
