# What is installed beside the programs. Nothing goes to /etc, where it could replace a user's file.

set(docs ${PROJECT_SOURCE_DIR}/docs)
set(changelog ${PROJECT_SOURCE_DIR}/CHANGELOG.md)

if(CISTERN_POOLER)
  install(FILES man/cistern.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT pooler)
  install(FILES cistern.service DESTINATION lib/systemd/system COMPONENT pooler)
  install(FILES cistern.ini userlist.txt logrotate.conf
    DESTINATION ${CMAKE_INSTALL_DATADIR}/cistern/examples COMPONENT pooler)
  install(FILES monitoring/alerts.yml monitoring/dashboard.json
    DESTINATION ${CMAKE_INSTALL_DATADIR}/cistern/monitoring COMPONENT pooler)
  install(DIRECTORY ${docs}/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT pooler)
  install(FILES ${changelog} DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT pooler)
endif()

if(CISTERN_INSIGHTS)
  install(FILES man/cistern-insights.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT insights)
  install(FILES ${docs}/guides/churn.md ${docs}/guides/dashboard.md ${docs}/guides/dashboard.png
    DESTINATION ${CMAKE_INSTALL_DOCDIR}-insights/guides COMPONENT insights)
  install(FILES ${docs}/reference/churn.md ${docs}/reference/dashboard.md
    DESTINATION ${CMAKE_INSTALL_DOCDIR}-insights/reference COMPONENT insights)
  install(FILES ${changelog} DESTINATION ${CMAKE_INSTALL_DOCDIR}-insights COMPONENT insights)
  install(FILES monitoring/insights.yml
    DESTINATION ${CMAKE_INSTALL_DATADIR}/cistern-insights COMPONENT insights)
endif()
