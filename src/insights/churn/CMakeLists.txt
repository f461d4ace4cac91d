cistern_library(DEPENDS insights_logs LINKS absl::flat_hash_map nlohmann_json::nlohmann_json)
insights_embed(insights_churn report_style.h ${CMAKE_CURRENT_SOURCE_DIR}/report.css)
