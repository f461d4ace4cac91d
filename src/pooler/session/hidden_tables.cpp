#include "pooler/session/hidden_tables.h"

#include <algorithm>

namespace cistern {
namespace {

using namespace effect;

// Dynamic SQL seldom makes one.
bool plainly_makes_table(const SqlEffects& request) {
  return request.has(kTempObjects) &&
         (!request.has(kDynamicSql) || request.has(kShapesTemp) ||
          std::ranges::count(request.facts, Fact::Kind::TempTable, &Fact::kind) > 0);
}

}  // namespace

bool HiddenTables::must_replan_for(const SqlEffects& request) const {
  const ServerSession& server = talk_.server;
  if (!server.residue.used_temp_tables && server.baseline.temp_objects == 0) return false;
  const bool has_statements =
      !server.statements.copies.empty() || !server.statements.literals.empty();
  if (!server.has_plans && !has_statements) return false;
  // Even a client's own statement must meet its first table.
  const bool is_first_table =
      has_statements && plainly_makes_table(request) && !pins_.has(Pin::TempObject);
  if (replanned_) return is_first_table && !is_fresh_;

  const std::vector<std::string>& tables = talk_.client->rare().temp_tables;
  if (!request.has(kTempObjects) && !(may_hide_table_ && request.has(kRunsCode)) &&
      (tables.empty() || tables == server.temp_tables)) {
    return false;
  }
  return server.inherits_plans || server.last_client != talk_.client->id || is_first_table ||
         (has_statements && !request.has(kDynamicSql));
}

}  // namespace cistern
