#include "pooler/admin/show_reads.h"

#include "pooler/admin/table.h"

namespace cistern {

void show_reads(const Survey& survey, Buffer& out) {
  std::map<std::string_view, ReadCounts> databases;
  for (const Survey::OfRoute& each : survey.routes)
    databases[each.route->database->name] += each.reads;
  Table table(out, "database target host reason requests:q");
  for (const auto& [database, counts] : databases) {
    for (const auto& [host, count] : counts.by_standby)
      table.row({database, "standby", host, std::nullopt, count});
    for (const auto& [reason, count] : counts.by_reason)
      table.row({database, "writer", std::nullopt, reason, count});
  }
}

}  // namespace cistern
