#include "insights/collect/client_list.h"

#include <algorithm>
#include <map>

#include "insights/collect/statement_text.h"

namespace cistern::insights {
namespace {

// The columns that both tables have.
PoolerClient client_in(const Rows& rows, int row) {
  return {.user = rows.text(row, "user"),
          .database = rows.text(row, "database"),
          .application = rows.text(row, "application_name"),
          .host = rows.raw(row, "addr") == "unix" ? "[local]" : rows.text(row, "addr"),
          .port = rows.integer(row, "port"),
          .waiting = rows.raw(row, "state") == "waiting"};
}

}  // namespace

BackendKey backend_key(const Rows& servers, int row) {
  const bool local = servers.raw(row, "local_addr") == "unix";
  return {servers.integer(row, "remote_pid"), local ? 0 : servers.integer(row, "local_port")};
}

std::string ClientList::waiting_class(const std::string& user, const std::string& database) const {
  std::map<std::string, int> counts;
  for (const PoolerClient& client : clients) {
    if (client.waiting && client.user == user && client.database == database) {
      ++counts[client.request_class];
    }
  }
  const auto most =
      std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; });
  return most == counts.end() ? "" : most->first;
}

ClientList ClientList::of_activity(const Rows& activity, bool whole) {
  ClientList list{.whole = whole};
  std::map<std::string_view, std::string> names;  // a queue repeats a few statements
  for (int i = 0; i < activity.size(); ++i) {
    PoolerClient& client = list.clients.emplace_back(client_in(activity, i));
    const auto [name, added] = names.try_emplace(activity.raw(i, "fingerprint"));
    if (added) name->second = statement_name(activity.raw(i, "query"));
    client.statement = name->second;
    client.request_class = activity.text(i, "class");
    if (const std::int64_t pid = activity.integer(i, "server_pid")) {
      client.backend = {pid, activity.integer(i, "server_port")};
      client.backend_host = activity.text(i, "server_host");
    }
  }
  return list;
}

ClientList ClientList::of_clients(const Rows& clients, const Rows& servers) {
  // A link counts only if both tables show it, as they were not read at the same instant.
  std::map<std::pair<std::string_view, std::string_view>, BackendKey> links;
  for (int i = 0; i < servers.size(); ++i) {
    links[{servers.raw(i, "link"), servers.raw(i, "ptr")}] = backend_key(servers, i);
  }
  ClientList list;
  for (int i = 0; i < clients.size(); ++i) {
    PoolerClient& client = list.clients.emplace_back(client_in(clients, i));
    const auto link = links.find({clients.raw(i, "ptr"), clients.raw(i, "link")});
    if (link != links.end()) client.backend = link->second;
  }
  return list;
}

}  // namespace cistern::insights
