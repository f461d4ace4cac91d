#include "insights/collect/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "insights/collect/statement_text.h"
#include "insights/logs/scan.h"
#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"
#include "insights/text/views.h"

namespace cistern::insights {
namespace {

constexpr std::size_t kLongestPlan = 8192;
constexpr std::size_t kDeepestPlan = 100;
constexpr std::string_view kCosts = "  (cost=";

bool read_text_plan(std::string_view body, PlanRun& run) {
  if (!take(body, "Query Text: ")) return false;
  // The statement may hold any line. In the plan, only the root has costs and no indent.
  const std::vector<std::string_view> lines = split(body, '\n');
  const auto root = std::find_if(lines.rbegin(), lines.rend(), [](std::string_view line) {
    return is_upper(line[0]) && line.contains(kCosts);
  });
  if (root == lines.rend()) return false;
  std::string_view sql(body.begin(), root->begin());
  run.statement = statement_name(take_until(sql, "\nQuery Parameters: "));
  for (auto line = root.base() - 1; line != lines.end(); ++line) {
    std::string_view rest = *line;
    if (take(rest, "Query Identifier: ")) run.query_id = parse_integer(trim(rest)).value_or(0);
    if (rest.contains(kCosts) && (run.plan.empty() || trim(rest).starts_with("->  "))) {
      run.plan.append(take_until(rest, kCosts)).append("\n");
    }
  }
  return true;
}

std::string text_at(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

void add_json_node(const nlohmann::json& node, std::size_t depth, std::string& plan) {
  if (depth > 0) plan.append(depth * 6 - 4, ' ').append("->  ");
  plan += text_at(node, "Node Type");
  for (const auto& [key, label] :
       {std::pair("Join Type", ", "), std::pair("Strategy", ", "),
        std::pair("Index Name", " using "), std::pair("Relation Name", " on ")}) {
    if (node.contains(key)) plan.append(label).append(text_at(node, key));
  }
  plan += '\n';
  if (!node.contains("Plans") || depth == kDeepestPlan) return;
  for (const nlohmann::json& child : node["Plans"]) add_json_node(child, depth + 1, plan);
}

bool read_json_plan(std::string_view body, PlanRun& run) {
  const auto json = nlohmann::json::parse(body, nullptr, false);
  if (!json.contains("Plan")) return false;
  run.statement = statement_name(text_at(json, "Query Text"));
  if (const auto id = json.find("Query Identifier"); id != json.end() && id->is_number_integer()) {
    run.query_id = id->get<std::int64_t>();
  }
  add_json_node(json["Plan"], 0, run.plan);
  return true;
}

}  // namespace

std::optional<PlanRun> read_plan(std::string_view message) {
  const std::string text = to_utf8(message);
  std::string_view body = text;
  PlanRun run;
  if (!take(body, "duration: ")) return std::nullopt;
  std::from_chars(body.begin(), body.end(), run.time_ms, std::chars_format::fixed);
  take_until(body, "\n");
  const bool read = body.starts_with('{') ? read_json_plan(body, run) : read_text_plan(body, run);
  if (!read || run.statement.empty()) return std::nullopt;
  if (holds_several_statements(run.statement)) run.query_id = 0;
  run.plan = shorten(trim_end(run.plan), kLongestPlan);
  return run;
}

}  // namespace cistern::insights
