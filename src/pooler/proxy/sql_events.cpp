#include "pooler/proxy/sql_events.h"

#include "pooler/proxy/client.h"
#include "pooler/proxy/proxy.h"

namespace cistern {
namespace {

// Several entries may lead to one database.
void outdate_namesakes(const Route& route, const Config& config, Directory& directory) {
  const auto dbname_of = [&](const std::string& name) {
    const DatabaseConfig* entry = config.find_entry(name);
    return entry != nullptr && !entry->dbname.empty() ? entry->dbname : name;
  };
  const std::string dbname = dbname_of(route.database->name);
  for (const auto& database : directory.databases()) {
    if (dbname_of(database->name) == dbname) database->catalog.store.outdate();
  }
}

void send_signal(const event::Signal& signal, Proxy& proxy) {
  const auto process = proxy.directory().processes().find(signal.pid);
  if (!process) return;
  Worker& worker = proxy.worker(process->worker);
  worker.post([&worker, index = process->key_index, terminates = signal.terminates] {
    Client* client = worker.find_by_index(index);
    if (client == nullptr) return;
    terminates
        ? client->refuse(Refusal{"57P01", "terminating connection due to administrator command"})
        : client->cancel(nullptr);
  });
}

}  // namespace

void act_on(const Event& event, const std::shared_ptr<Route>& route, Worker& worker) {
  Proxy& proxy = worker.proxy();
  if (std::holds_alternative<event::CatalogChanged>(event)) {
    outdate_namesakes(*route, worker.runtime()->config, proxy.directory());
  } else if (std::holds_alternative<event::AccessChanged>(event)) {
    proxy.directory().outdate_access();
  } else if (const auto* signal = std::get_if<event::Signal>(&event)) {
    send_signal(*signal, proxy);
  } else if (const auto* vacate = std::get_if<event::Vacate>(&event)) {
    proxy.control().post(
        [&proxy, route, dbname = vacate->database] { proxy.supervisor().vacate(route, dbname); });
  }
}

}  // namespace cistern
