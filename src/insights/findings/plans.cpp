#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "insights/findings/rules.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kFewestRuns = 3;
constexpr std::size_t kMostPlanFindings = 3;

double mean_ms(const PlanHistory& plan) {
  return plan.tally.time_ms / static_cast<double>(plan.tally.runs);
}

std::vector<std::string_view> nodes_of(const PlanHistory& plan) {
  std::vector<std::string_view> nodes = split(plan.plan, '\n');
  for (std::string_view& node : nodes) {
    node = trim(node);
    if (node.starts_with("->")) node = trim(node.substr(2));
  }
  return nodes;
}

// The last node of `plan` that `other` lacks. It tends to be a scan, and the whole story.
std::string distinct_node(const PlanHistory& plan, const PlanHistory& other) {
  const auto others = nodes_of(other);
  auto own = nodes_of(plan);
  std::erase_if(own, [&](std::string_view node) { return std::ranges::count(others, node) > 0; });
  return own.empty() ? "its own order of steps" : shorten(own.back(), 100);
}

// `plans` are one statement's, oldest first. Plans that take turns, as they do for different
// parameters, are no change.
std::optional<Finding> compare_plans(std::span<const PlanHistory> plans) {
  const PlanHistory& latest = *std::ranges::max_element(plans, {}, [](const PlanHistory& each) {
    return std::pair(each.tally.last_seen, each.tally.first_seen);
  });
  const PlanHistory* before = nullptr;
  for (const PlanHistory& each : plans) {
    if (&each != &latest && each.tally.runs >= kFewestRuns &&
        each.tally.last_seen <= latest.tally.first_seen + 60 &&
        each.tally.first_seen < latest.tally.first_seen) {
      before = &each;
    }
  }
  if (before == nullptr || latest.tally.runs < kFewestRuns ||
      mean_ms(latest) < std::max(2 * mean_ms(*before), mean_ms(*before) + 1)) {
    return std::nullopt;
  }
  const auto line = [](std::string_view when, const PlanHistory& plan, const PlanHistory& other) {
    return fmt::format("{}: {} over {}, with {}", when, duration_text(mean_ms(plan)),
                       count_text(plan.tally.runs, "logged run"), distinct_node(plan, other));
  };
  return Finding{.kind = "plan_changed",
                 .title = "A change of plan made a statement slower",
                 .evidence = {shorten(latest.statement, 200), line("Before", *before, latest),
                              line("Now", latest, *before)},
                 .advice = "Look for a dropped index or a changed setting, and ANALYZE its tables.",
                 .statement = latest.tally.statement};
}

}  // namespace

void find_slower_plans(const Evidence& evidence, Findings& findings) {
  const std::size_t limit = findings.size() + kMostPlanFindings;
  for (std::span rest = evidence.view.plans; !rest.empty() && findings.size() < limit;) {
    const auto end = std::ranges::find_if(rest, [&](const PlanHistory& each) {
      return each.tally.statement != rest.front().tally.statement;
    });
    if (auto finding = compare_plans({rest.begin(), end})) findings.push_back(std::move(*finding));
    rest = {end, rest.end()};
  }
}

}  // namespace cistern::insights
