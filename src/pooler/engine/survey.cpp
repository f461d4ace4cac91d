#include "pooler/engine/survey.h"

#include <algorithm>

#include "pooler/frontend/client_report.h"

namespace cistern {
namespace {

void count_by_route(WorkerParts& parts, Survey& survey) {
  absl::flat_hash_map<std::uint64_t, Survey::OfRoute*> places;
  for (Survey::OfRoute& each : survey.routes) {
    each.stats += each.route->shard(parts.worker.index()).stats;
    each.reads += each.route->shard(parts.worker.index()).reads;
    places[each.route->id] = &each;
  }
  for (const Server* server : parts.lender.servers()) {
    const auto place = places.find(server->route->home_id);
    if (server->borrower() == nullptr || place == places.end()) continue;
    Survey::OfRoute& its = *place->second;
    const Pins& pins = server->link().pins();
    ++its.borrowed;
    its.in_transaction += server->link().at_rest() ? 0 : 1;
    its.pinned += pins.any() ? 1 : 0;
    its.needing_cleaning += pins.need_cleaning() ? 1 : 0;
    for (std::size_t i = 0; i < its.pins.size(); ++i)
      its.pins[i] += pins.has(static_cast<Pin>(i)) ? 1 : 0;
  }
}

void visit(WorkerParts& parts, unsigned wanted, Survey& survey) {
  survey.workers.push_back({parts.clients.load(), parts.lender.servers().size(),
                            parts.worker.loop().counts(), parts.lender.pool_locks(),
                            parts.pipelines.reads()});
  survey.client_counts += parts.clients.counts();
  if ((wanted & Survey::kRoutes) != 0) count_by_route(parts, survey);
  if ((wanted & Survey::kClients) != 0) {
    parts.clients.for_each([&](const Client& client) {
      if (!client.is_closed()) survey.clients.push_back(describe_client(client, parts.worker));
    });
  }
  if ((wanted & Survey::kActivity) != 0) {
    parts.clients.for_each([&](const Client& client) {
      if (auto its = describe_activity(client, parts.worker, (wanted & Survey::kOnlyBusy) != 0))
        survey.activity.push_back(std::move(*its));
    });
  }
  if ((wanted & Survey::kQueries) != 0)
    std::ranges::move(parts.worker.queries().take_report(), std::back_inserter(survey.queries));
  for (const Server* server : parts.lender.servers()) {
    const auto info = std::ranges::lower_bound(survey.servers, server->id, {}, &ConnectionInfo::id);
    if (info == survey.servers.end() || info->id != server->id) continue;
    info->state = "active";
    server->describe(*info);
  }
}

// With what they have done on the pool's standbys.
std::vector<GroupReport> groups_of(Route& home, Time now) {
  std::vector<GroupReport> groups = home.pool.report_groups(now);
  for (const auto& [host, standby] : *home.standby_routes) {
    for (GroupReport& there : standby->pool.report_groups(now)) {
      const auto same = std::ranges::find(groups, there.key, &GroupReport::key);
      same != groups.end() ? void(*same += there) : groups.push_back(std::move(there));
    }
  }
  return groups;
}

}  // namespace

// The first round lets the workers catch up, so that a client that has left is not counted, and a
// server that they have given back is idle.
void Surveyor::take(unsigned parts, Callback<Survey> done) {
  workers_.catch_up([this, parts, done = std::move(done)]() mutable {
    const auto survey = std::make_shared<Survey>();
    if ((parts & Survey::kServers) != 0) survey->servers = supervisor_.describe_servers();
    std::ranges::sort(survey->servers, {}, &ConnectionInfo::id);
    if ((parts & Survey::kRoutes) != 0) {
      for (RoutePtr& route : directory_.routes()) survey->routes.push_back({std::move(route)});
    }
    workers_.ask([survey, parts](WorkerParts& worker) { visit(worker, parts, *survey); },
                 [this, survey, done = std::move(done)]() mutable {
                   ledger_.add(std::exchange(survey->queries, {}), loop_.now());
                   std::ranges::sort(survey->activity, {}, &Activity::id);
                   std::ranges::sort(survey->clients, {}, &ConnectionInfo::id);
                   done(std::move(*survey));
                 });
  });
}

std::vector<GroupsOfPool> Surveyor::report_groups() const {
  std::vector<GroupsOfPool> pools;
  for (const RoutePtr& route : directory_.routes()) {
    std::vector<GroupReport> groups = groups_of(*route, loop_.now());
    std::ranges::sort(groups, {}, [](const GroupReport& each) {
      return std::tie(each.application, each.class_name);
    });
    pools.push_back({route->database->name, route->user->name, std::move(groups)});
  }
  return pools;
}

}  // namespace cistern
