cistern_library(LINKS fmt::fmt)
