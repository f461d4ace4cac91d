#pragma once

#include <cstdint>
#include <ostream>

#include "insights/churn/report.h"

namespace cistern::insights {

struct TerminalStyle {
  int width = 100;
  bool colour = false;
};

// `top` is how many users, databases, hosts and applications to list.
void render_text(const Report& report, std::size_t top, TerminalStyle style, std::ostream& out);
void render_html(const Report& report, std::size_t top, std::ostream& out);
void render_json(const Report& report, std::ostream& out);

// The time series, in rows of `interval` seconds. Requires report.timed().
void render_csv(const Report& report, std::int64_t interval, std::ostream& out);

}  // namespace cistern::insights
