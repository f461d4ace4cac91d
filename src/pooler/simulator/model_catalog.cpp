#include "pooler/simulator/model_catalog.h"

#include "pooler/catalog/test_support.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {
namespace {

void write_catalog_row(const CatalogBuilder::Row& row, Buffer& out) {
  Writer(out, backend::kDataRow)
      .u16(5)
      .value({&row.kind, 1})
      .value(row.name)
      .value({&row.what, 1})
      .value(row.a)
      .value(row.b);
}

}  // namespace

// A server that has run a user's function is scrubbed, and code that reads lastval makes clients
// hold their servers.
ModelCatalog::ModelCatalog(World& world) : world_(world) {
  using namespace catalog_row;
  rows_ = {built_in("nextval"),
           built_in("lastval"),
           built_in("set_config"),
           built_in("current_setting"),
           built_in("fail"),
           table("data"),
           table("ledger"),
           function("writes", "RETURN 1"),
           {'r', "ids", '=', "S", "false"},
           function("set_tenant", "BEGIN PERFORM set_config('app.tenant', $1, false); END")};
  rows_.push_back(world.one_in(2) ? built_in("report") : function("report", "RETURN 1"));
  rows_.push_back(function("unused", world.one_in(8) ? "RETURN lastval()" : "RETURN 1"));
}

// Every question about code gets all of it, which is more than a lookup asks for.
bool ModelCatalog::answer(std::string_view sql, Buffer& out) const {
  if (sql.contains("rolcanlogin")) {
    Writer(out, backend::kDataRow).u16(5).value("").value("").value("t").value("").value("");
  } else if (sql.contains("pg_proc") && !sql.starts_with("BEGIN")) {  // which is a prelude
    world_.count(Count::CatalogQueries);
    const std::string version = std::to_string(version_);
    for (const char* of : {"code", "relations"})
      write_catalog_row({'k', of, '=', version, ""}, out);
    for (const CatalogBuilder::Row& row : rows_) write_catalog_row(row, out);
  } else {
    return false;
  }
  Writer(out, backend::kCommandComplete).text("SELECT");
  return true;
}

}  // namespace cistern::simulator
