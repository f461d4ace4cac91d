#include "pooler/admin/show_hosts.h"

#include <fmt/core.h>

#include "pooler/admin/table.h"

namespace cistern {
namespace {

Cell role_cell(const HostState& state) {
  const auto& report = state.report();
  if (state.status() == HostState::Status::Unknown) return std::nullopt;
  if (!state.up() || !report) return "down";
  return report->standby ? "standby" : "primary";
}

Cell state_cell(const HostList& list, std::size_t index) {
  const HostState& state = list.hosts[index]->state;
  const bool primary = state.up() && !state.report().value_or(HostReport{}).standby;
  if (list.group.left_behind(index)) return "fenced";
  if (list.standbys && state.up() && !primary) {
    if (list.standbys->group.fitness(index) == HostGroup::Fitness::Fit) return "reading";
    return state_cell(*list.standbys, index);
  }
  switch (list.group.fitness(index)) {
    case HostGroup::Fitness::Fit: return "active";
    case HostGroup::Fitness::Lagging: return "lagging";
    case HostGroup::Fitness::Deposed: return primary ? "fenced" : "unused";
    default: return "unused";
  }
}

Cell lag_cell(std::optional<Duration> lag) {
  if (!lag) return std::nullopt;
  return fmt::format("{:.3f}", std::chrono::duration<double>(*lag).count());
}

Cell unless_zero(std::int64_t number) { return number == 0 ? Cell(std::nullopt) : Cell(number); }

}  // namespace

void show_hosts(const Hosts& hosts, Buffer& out) {
  Table table(
      out, "database host port:i role timeline:q lag:n state servers:i max_servers:i last_error");
  for (const auto& [entry, list] : hosts.lists()) {
    for (std::size_t i = 0; i < list->hosts.size(); ++i) {
      const Host& host = *list->hosts[i];
      const std::string& error = host.state.last_error();
      table.row({entry, host.name, host.port, role_cell(host.state), unless_zero(host.timeline()),
                 lag_cell(list->group.lag(i)), state_cell(*list, i), host.budget.used,
                 unless_zero(host.budget.cap), error.empty() ? Cell(std::nullopt) : Cell(error)});
    }
  }
}

}  // namespace cistern
