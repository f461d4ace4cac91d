#pragma once

#include <vector>

#include "common/http/http_server.h"
#include "insights/web/access.h"
#include "insights/web/report.h"

namespace cistern::insights {

// The routes: the page, its files, and the API that it draws from.
class Dashboard {
 public:
  // Requires at least one server. The first is shown unless a request names another.
  Dashboard(std::vector<WatchedServer> servers, AccessRules access)
      : servers_(std::move(servers)), access_(std::move(access)) {}

  HttpResponse handle(const HttpRequest& request) const;

 private:
  HttpResponse report_on_one(const HttpRequest& request, bool as_csv) const;
  HttpResponse report_on_all(bool as_metrics) const;

  std::vector<WatchedServer> servers_;
  AccessRules access_;
};

}  // namespace cistern::insights
