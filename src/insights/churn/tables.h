#pragma once

#include <string>
#include <vector>

#include "insights/churn/report.h"

// The wording that the terminal report and the page share. All of it is printable UTF-8.
namespace cistern::insights {

struct Table {
  std::string title;
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> rows;  // the first cell is a name, the rest are figures
  std::string footer;
};

// "2026-03-02 10:00:00 to 2026-03-02 11:00:00 UTC (1 h)"
std::string period_text(const Report& report);
// "3 files, 1.2 GB, 9,000,000 lines, 0 skipped (csvlog)"
std::string input_text(const Report& report);

// Rates, bursts, session lengths and failed logins, as far as the log tells them.
std::vector<Table> activity_tables(const Report& report);
// Who churns: by user, database, host and application.
std::vector<Table> group_tables(const Report& report, std::size_t top);

}  // namespace cistern::insights
