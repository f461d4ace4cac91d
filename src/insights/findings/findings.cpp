#include "insights/findings/findings.h"

#include <algorithm>

#include "insights/findings/rules.h"
#include "insights/text/units.h"

namespace cistern::insights {

std::optional<std::size_t> last_step_with(const Overview& view, std::string_view metric) {
  for (std::size_t i = view.steps(); i > 0; --i) {
    if (view.at(metric, i - 1).count > 0) return i - 1;
  }
  return std::nullopt;
}

Measure stretch_until(const Overview& view, std::string_view metric, std::size_t last,
                      std::int64_t seconds) {
  Measure stretch;
  for (std::size_t i = last + 1; i > 0 && seconds > 0; --i, seconds -= view.step) {
    stretch.add(view.at(metric, i - 1));
  }
  return stretch;
}

std::string seconds_text(std::int64_t seconds) {
  return seconds == 0 ? "under 1 s" : duration_text(static_cast<double>(seconds) * 1000);
}

std::vector<Finding> find_findings(const Evidence& evidence) {
  Findings findings;
  // Causes come before their effects.
  for (const auto rule : {find_culprit_sessions, find_slower_plans, find_full_pools,
                          find_login_trouble, find_read_trouble}) {
    rule(evidence, findings);
  }
  Findings worst_first;
  for (const Severity severity : {Severity::Problem, Severity::Notice, Severity::Resolved}) {
    std::ranges::copy_if(findings, std::back_inserter(worst_first),
                         [&](const Finding& each) { return each.severity == severity; });
  }
  return worst_first;
}

std::vector<std::string_view> checks_made(const Overview& view) {
  static constexpr std::pair<std::string_view, std::string_view> kChecks[] = {
      {metric::kBlocked, "blocking"},        {metric::kLongIdle, "long idle transaction"},
      {metric::kSessions, "churn"},          {metric::kFailedLogins, "repeated failed logins"},
      {metric::kPoolerSamples, "full pool"}, {metric::kBlocksRead, "slow reads"}};
  std::vector<std::string_view> made;
  for (const auto& [needed, check] : kChecks) {
    if (needed == metric::kBlocksRead && !view.filters.empty()) continue;
    // Sessions may have waited without anyone being found to blame.
    if (needed == metric::kBlocked && view.total(needed).sum > 0) continue;
    if (view.total(needed).count >= kFewestSamples) made.push_back(check);
  }
  return made;
}

}  // namespace cistern::insights
