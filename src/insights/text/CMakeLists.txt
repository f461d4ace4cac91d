cistern_library(DEPENDS common common_posix LINKS absl::strings fmt::fmt ICU::uc)
