#include "pooler/control/standby_routes.h"

#include "pooler/log/log.h"

namespace cistern {

void publish_standbys(const ManagedPool& home, Directory& directory) {
  Standbys standbys;
  if (const HostList* list = home.hosts() ? home.hosts()->standbys.get() : nullptr) {
    standbys.timeline = list->group.writer_timeline();
    for (std::size_t i = 0; i < list->hosts.size(); ++i) {
      const std::shared_ptr<Host>& host = list->hosts[i];
      if (list->group.fitness(i) != HostGroup::Fitness::Fit || list->index_of(*host) != i ||
          !list->group.follows_writer(i))
        continue;
      standbys.fit.push_back(
          {directory.standby_route(home.route(), host->text()), {host, &host->busy}});
    }
  }
  home.route()->set_standbys(std::move(standbys));
}

std::expected<void, DialError> match_to_writer(ServerIdentity& server, const Route& standby) {
  const RoutePtr home = standby.home.lock();
  const auto writers = home ? home->defaults() : nullptr;
  // While the writer's are in doubt, the comparison is left to the server's first read.
  if (writers && home->likeness != 0 && writers->likeness() != server.defaults->likeness()) {
    const DialError error{{"55000", "the standby's default settings differ from the writer's"},
                          Fault::Rejected};
    log_warning("{}/{}: {} gets no reads: {}", standby.database->name, standby.user->name,
                standby.standby, error.text());
    return std::unexpected(error);
  }
  auto defaults = std::make_shared<Defaults>(*server.defaults);
  if (defaults->reported.find("in_hot_standby")) defaults->reported.set("in_hot_standby", "off");
  for (const char* name : {"server_version", "default_transaction_read_only"}) {
    if (const auto value = writers ? writers->reported.find(name) : std::nullopt)
      defaults->reported.set(name, *value);
  }
  server.defaults = std::move(defaults);
  return {};
}

}  // namespace cistern
