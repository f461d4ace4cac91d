cistern_library(
  DEPENDS common insights_churn insights_history
  LINKS PkgConfig::INSIGHTS_PQ Threads::Threads)
