cistern_library(
  DEPENDS insights_churn insights_history
  LINKS PkgConfig::INSIGHTS_PQ Threads::Threads)
