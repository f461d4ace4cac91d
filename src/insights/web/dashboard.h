#pragma once

#include <string>

#include "insights/collect/status.h"
#include "insights/web/access.h"
#include "insights/web/http.h"

namespace cistern::insights {

// The routes: the page, its files, and the API that it draws from.
class Dashboard {
 public:
  // `board` must outlive the dashboard.
  Dashboard(std::string history_path, const StatusBoard& board, AccessRules access)
      : history_path_(std::move(history_path)), board_(board), access_(std::move(access)) {}

  Response handle(const Request& request) const;

 private:
  Response report(const Request& request, bool as_csv) const;

  std::string history_path_;
  const StatusBoard& board_;
  AccessRules access_;
};

}  // namespace cistern::insights
