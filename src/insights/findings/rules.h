#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "insights/findings/findings.h"

// The rules, each of which adds its findings, and what they share.
namespace cistern::insights {

using Findings = std::vector<Finding>;

void find_culprit_sessions(const Evidence& evidence, Findings& findings);
void find_login_trouble(const Evidence& evidence, Findings& findings);
void find_full_pools(const Evidence& evidence, Findings& findings);
void find_read_trouble(const Evidence& evidence, Findings& findings);
void find_slower_plans(const Evidence& evidence, Findings& findings);

// No finding rests on fewer samples than this.
inline constexpr std::int64_t kFewestSamples = 5;

// The last step that has `metric`.
std::optional<std::size_t> last_step_with(const Overview& view, std::string_view metric);

// A metric over the steps that end with `last` and cover at least `seconds`.
Measure stretch_until(const Overview& view, std::string_view metric, std::size_t last,
                      std::int64_t seconds);

std::string seconds_text(std::int64_t seconds);

}  // namespace cistern::insights
