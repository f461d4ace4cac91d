#include "pooler/sql/interpreters.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <initializer_list>
#include <set>

#include "pooler/config/text.h"

namespace cistern {
namespace {

using Lines = std::vector<std::string_view>;

Lines lines_of_code(std::string_view source) {
  Lines lines;
  for (std::string_view line : text::split(source, '\n')) {
    line = text::trim(line);
    if (!line.starts_with('#') && !line.starts_with("//")) lines.push_back(line);
  }
  return lines;
}

bool is_part_of_name(char c) { return absl::ascii_isalnum(c) || c == '_'; }

// Whether `holds(before, after)` for the rest of the line around some use of `name`.
template <typename Test>
bool any_use(const Lines& lines, std::string_view name, Test holds) {
  for (const std::string_view line : lines) {
    for (auto at = line.find(name); at != std::string_view::npos; at = line.find(name, at + 1)) {
      const std::string_view before = line.substr(0, at);
      const std::string_view after = line.substr(at + name.size());
      const bool whole = (before.empty() || !is_part_of_name(before.back())) &&
                         (after.empty() || !is_part_of_name(after.front()));
      if (whole && holds(text::trim(before), text::trim(after))) return true;
    }
  }
  return false;
}

bool has_statement(const Lines& lines, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](std::string_view keyword) {
    return any_use(lines, keyword, [](std::string_view before, std::string_view) {
      return before.empty() || std::string_view(";:{").contains(before.back());
    });
  });
}

bool is_assignment(std::string_view rest) {
  return rest.starts_with('=') && !rest.starts_with("==");
}

// PL/Python's manual suggests keeping prepared plans in its dictionaries. Those hold no client's
// data, and are discarded like any other.
bool python_keeps_data(const Lines& lines) {
  constexpr std::string_view kPrepare = "plpy.prepare";
  std::set<std::string_view> plans;
  for (std::string_view line : lines) {
    const std::string_view target = text::trim(text::take_until(line, "="));
    if (line.contains(kPrepare)) plans.insert(target);
  }
  const auto is_data = [&](std::string_view before, std::string_view after) {
    if (before.ends_with('\'') || before.ends_with('"')) return false;
    if (plans.empty()) return after.empty() || std::string_view("[.,)").contains(after.front());
    if (before.ends_with(" in") || after.starts_with(".get(")) return false;
    if (!after.starts_with('[')) return true;
    text::take_until(after, "]");
    after = text::trim(after.substr(after.empty() ? 0 : 1));
    return is_assignment(after) && !after.contains(kPrepare) &&
           !plans.contains(text::trim(after.substr(1)));
  };
  return any_use(lines, "GD", is_data) || any_use(lines, "SD", is_data) ||
         has_statement(lines, {"global"});
}

// As in `$main::who` or `$::who`, but not in the cast of `$1::int`.
bool uses_main_package(const Lines& lines) {
  return std::ranges::any_of(lines, [](std::string_view line) {
    for (auto at = line.find("::"); at != std::string_view::npos; at = line.find("::", at + 2)) {
      std::string_view before = line.substr(0, at);
      if (before.ends_with("main")) before.remove_suffix(4);
      if (before.ends_with('{')) before.remove_suffix(1);
      const bool ends_string = before.ends_with("$$") && line[at - 1] == '$';
      if (!before.empty() && std::string_view("$@%").contains(before.back()) && !ends_string)
        return true;
    }
    return false;
  });
}

bool javascript_keeps_data(const Lines& lines) {
  const auto sets_member = [](std::string_view, std::string_view after) {
    if (!after.starts_with('.')) return after.starts_with('[');
    after.remove_prefix(1);
    return is_assignment(
        text::trim({std::ranges::find_if_not(after, is_part_of_name), after.end()}));
  };
  return any_use(lines, "globalThis", [](auto, auto) { return true; }) ||
         any_use(lines, "plv8", sets_member);
}

}  // namespace

bool keeps_variables(std::string_view language, std::string_view source) {
  const Lines lines = lines_of_code(source);
  if (language.starts_with("plpython")) return python_keeps_data(lines);
  if (language.starts_with("plperl")) {
    return source.contains("_SHARED") || has_statement(lines, {"our", "state"}) ||
           uses_main_package(lines);
  }
  if (language.starts_with("pltcl")) {
    return source.contains("GD(") || source.contains("set ::") ||
           has_statement(lines, {"global", "variable"});
  }
  if (language == "plv8" || language == "pljs") return javascript_keeps_data(lines);
  return source.contains("GD[") || source.contains("_SHARED");
}

}  // namespace cistern
