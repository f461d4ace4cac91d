cistern_library(DEPENDS common_posix pooler_config LINKS fmt::fmt Threads::Threads)
