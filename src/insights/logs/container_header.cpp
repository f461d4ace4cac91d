#include "insights/logs/container_header.h"

#include <functional>

#include "insights/logs/scan.h"

namespace cistern::insights {
namespace {

// Syslog's times have the same form, but at most six decimals. Older versions of Kubernetes drop
// trailing zeros, so a short time counts too, before what cannot be a host's name.
bool is_container_time(std::string_view time, std::string_view rest) {
  take_until(time, ".");
  if (take_while(time, is_digit).size() > 6) return true;
  take_number(rest);
  return rest.starts_with('{') || (rest.size() > 6 && rest[0] == '-' && rest[3] == '-' &&
                                   rest[6] == ' ' && rest.substr(7, 3).ends_with(':'));
}

}  // namespace

std::optional<ContainerHeader> ContainerHeader::parse(std::string_view& line,
                                                      TimestampReader& clock) {
  const std::size_t length = line.size();
  ContainerHeader header;
  if (std::string_view rest = line; take(rest, "[pod/")) {
    const auto name = take_while(rest, [](char c) { return in_host_name(c) || c == '/'; });
    if (!take(rest, "]") || !(rest.empty() || take(rest, " "))) return std::nullopt;
    header.pod_ = std::hash<std::string_view>{}(name);
    line = rest;
  }
  if (std::string_view rest = line; rest.size() > 10 && rest[10] == 'T') {
    const auto time = clock.take_calendar(rest);
    const std::string_view written = line.substr(0, line.size() - rest.size());
    if (time && (rest.empty() || take(rest, " ")) && is_container_time(written, rest)) {
      header.time_ = time;
      line = rest;
    }
  }
  return line.size() < length ? std::optional(header) : std::nullopt;
}

void ContainerHeader::apply(Event& event) const {
  if (!event.time) event.time = time_;
  if (event.session != 0) event.session ^= pod_ << 32;
}

}  // namespace cistern::insights
