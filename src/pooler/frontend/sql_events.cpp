#include "pooler/frontend/sql_events.h"

#include "pooler/base/overloaded.h"
#include "pooler/frontend/cancel_router.h"

namespace cistern {

void SqlEvents::act_on(const Event& event, const RoutePtr& route, const Config& config) {
  std::visit(Overloaded{
                 [&](const event::CatalogChanged&) { outdate_namesakes(*route, config); },
                 [&](const event::AccessChanged&) { directory_.outdate_access(); },
                 [&](const event::Vacate& vacate) { supervision_.vacate(route, vacate.database); },
                 [&](const event::Signal& signal) {
                   const auto process = directory_.processes().find(signal.pid);
                   if (process) cancels_.signal(*process, signal.terminates);
                 },
             },
             event);
}

// Several entries may lead to one database.
void SqlEvents::outdate_namesakes(const Route& route, const Config& config) {
  const auto dbname_of = [&](const std::string& name) {
    const DatabaseConfig* entry = config.find_entry(name);
    return entry != nullptr && !entry->dbname.empty() ? entry->dbname : name;
  };
  const std::string dbname = dbname_of(route.database->name);
  for (const auto& database : directory_.databases()) {
    if (dbname_of(database->name) == dbname) database->catalog.store.outdate();
  }
}

}  // namespace cistern
