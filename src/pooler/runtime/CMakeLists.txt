cistern_library(
  DEPENDS pooler_upgrade pooler_external_auth pooler_kernel pooler_net pooler_process)
