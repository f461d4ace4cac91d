#include "pooler/admin/show_catalogs.h"

#include "pooler/admin/table.h"

namespace cistern {
namespace {

std::string_view kind_name(Reach reach) {
  switch (reach) {
    case Reach::Function:
    case Reach::Strings: return "function";
    case Reach::Read: return "relation";
    case Reach::Write: return "relation, when written";
    case Reach::Insert: return "relation, when inserted into";
    case Reach::Type: return "type";
  }
  return {};
}

}  // namespace

void show_catalogs(const Directory& directory, Time now, Buffer& out) {
  using std::chrono::milliseconds;
  Table table(out,
              "database state functions:q relations:q stateful:q loads:q load_ms:q "
              "checked_ms_ago:q problem");
  for (const auto& database : directory.databases()) {
    const CatalogWatch::Status status = database->catalog.status();
    const auto knowledge = database->catalog.store.latest();
    if (!knowledge->whole && !database->catalog.has_reader && status.problem.empty()) continue;
    static const Catalog kEmpty;
    const Catalog& catalog = knowledge->whole ? *knowledge->whole : kEmpty;
    const char* state = !status.problem.empty()         ? "unreadable"
                        : !database->catalog.has_reader ? "unwatched"
                        : !knowledge->whole             ? "loading"
                        : knowledge->current            ? "current"
                                                        : "outdated";
    table.row({database->name, state, catalog.functions, catalog.relations, catalog.stateful.size(),
               status.loads, status.load_time / milliseconds(1),
               status.confirmed_at == kNever
                   ? Cell(std::nullopt)
                   : Cell(elapsed(status.confirmed_at, now) / milliseconds(1)),
               status.problem.empty() ? Cell(std::nullopt) : Cell(status.problem)});
  }
}

void show_stateful(const Directory& directory, Buffer& out) {
  Table table(out, "database kind name leaves chain action");
  for (const auto& database : directory.databases()) {
    const std::string problem = database->catalog.status().problem;
    const auto knowledge = database->catalog.store.latest();
    if (!problem.empty() || (!knowledge->whole && database->catalog.has_reader)) {
      table.row({database->name, "database", "*",
                 problem.empty() ? "unknown: the catalog has not been read yet"
                                 : "unknown: the catalog cannot be read: " + problem,
                 std::nullopt, "probes for everything"});
    }
    if (!knowledge->whole) continue;
    for (const StatefulObject& each : knowledge->whole->stateful) {
      table.row({database->name, kind_name(each.reach), each.name, describe_state(*each.traits),
                 each.chain, describe_handling(*each.traits)});
    }
  }
}

}  // namespace cistern
