#include "pooler/config/variables.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <unistd.h>

#include "common/absl_text.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

// For a service named NAME, a pod gets NAME_SERVICE_HOST, NAME_SERVICE_PORT[_PORTNAME], NAME_PORT,
// and NAME_PORT_6432_TCP with three more endings.
bool describes_service(std::string_view name, std::string_view value) {
  if (name.ends_with("_SERVICE_HOST") || name.contains("_SERVICE_PORT")) return true;
  if (name.ends_with("_PORT")) return value.contains("://");
  return name.contains("_PORT_") &&
         (name.contains("_TCP") || name.contains("_UDP") || name.contains("_SCTP"));
}

std::string file_form(std::string_view name) { return fmt::format("{}_FILE", name); }

}  // namespace

Variables::Variables(Map all) : all_(std::move(all)) {
  std::erase_if(all_, [](const auto& each) { return describes_service(each.first, each.second); });
}

Variables Variables::of_process() {
  Map all;
  for (char** each = environ; *each != nullptr; ++each) {
    std::string_view rest = *each;
    const std::string_view name = text::take_until(rest, "=");
    if (!rest.empty()) all.emplace(name, rest.substr(1));
  }
  return Variables(std::move(all));
}

std::string_view Variables::raw(std::string_view name) const {
  const auto found = all_.find(name);
  return found == all_.end() ? std::string_view() : found->second;
}

bool Variables::has(std::string_view name) const {
  return !raw(name).empty() || !raw(file_form(name)).empty();
}

std::optional<std::string> Variables::read(std::string_view name, Problems& errors) const {
  const Origin origin{file_form(name)};
  const std::string path(raw(origin.file));
  if (path.empty()) {
    if (!all_.contains(name)) return std::nullopt;
    return std::string(raw(name));
  }
  if (!raw(name).empty()) {
    errors.push_back(origin.problem(fmt::format("{} is set too; give only one of them", name)));
    return std::nullopt;
  }
  const auto contents = text::read_file(path);
  if (!contents) {
    errors.push_back(origin.problem(fmt::format("cannot read \"{}\": {}", path, contents.error())));
    return std::nullopt;
  }
  // What editors add. Blanks on the value's own line stay, as they may be part of a password.
  const std::string_view value = *contents;
  const std::size_t end = value.find_last_not_of(text::kBlanks) + 1;
  return std::string(value.substr(0, value.find_first_of("\r\n", end)));
}

std::string Variables::read_or(std::string_view name, std::string_view fallback,
                               Problems& errors) const {
  std::string value = read(name, errors).value_or("");
  return value.empty() ? std::string(fallback) : value;
}

std::string variable_name(std::string_view prefix, std::string_view setting) {
  return std::string(prefix) + absl::AsciiStrToUpper(to_absl(setting));
}

}  // namespace cistern
