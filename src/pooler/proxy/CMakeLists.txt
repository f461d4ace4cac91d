cistern_library(
  DEPENDS pooler_session pooler_pool pooler_cluster pooler_log pooler_external_auth pooler_io pooler_net pooler_process)
