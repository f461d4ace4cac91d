cistern_library(DEPENDS common_http insights_findings LINKS OpenSSL::Crypto)

find_file(CHART_JS chart.min.js
  PATHS /usr/share/javascript/chart.js
  DOC "Chart.js 3, from Debian's libjs-chart.js"
  REQUIRED)
file(GLOB assets CONFIGURE_DEPENDS assets/*.html assets/*.css assets/*.js assets/*.svg)
insights_embed(insights_web web_assets.h ${assets} ${CHART_JS})
