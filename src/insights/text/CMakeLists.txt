cistern_library(LINKS absl::strings fmt::fmt ICU::uc)
