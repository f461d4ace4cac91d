#pragma once

#include "insights/churn/report.h"

namespace cistern::insights {

// A new session costs PostgreSQL a process, a login and cold caches: a few milliseconds. At these
// rates, held for a minute, that starts to matter and then clearly does.
inline constexpr double kNoticeableChurn = 1;
inline constexpr double kHeavyChurn = 5;
inline constexpr std::int64_t kFewestToJudge = 50;  // connections

// Whether a pooler would help, why, and what to try. docs/guides/churn.md explains the rules.
Advice advise(const Report& report);

}  // namespace cistern::insights
