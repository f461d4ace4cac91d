#include "pooler/session/temp_tables.h"

#include <algorithm>

namespace cistern {

void TempTables::begin_link() {
  created_.clear();
  reshaped_ = false;
}

void TempTables::note(const SqlEffects& request) {
  constexpr std::size_t kMostTables = 32;
  reshaped_ |= request.has(effect::kShapesTemp) || created_.size() > kMostTables;
  request.for_each(Fact::Kind::TempTable, [this](const std::string& statement) {
    if (!reshaped_ && std::ranges::count(created_, statement) == 0) created_.push_back(statement);
  });
  // Even a table that is dropped at the commit uses the buffers.
  if (reshaped_ || !created_.empty()) talk_.server.residue.used_temp_tables = true;
}

bool TempTables::settle(const std::vector<std::string>& found, bool pinned) {
  std::vector<std::string> statements = std::exchange(created_, {});
  const bool reshaped = std::exchange(reshaped_, false);
  std::ranges::copy(talk_.client->rare().temp_tables, std::back_inserter(statements));
  forget();
  talk_.server.residue.used_temp_tables |= !found.empty();
  const std::size_t baseline = talk_.server.baseline.temp_objects;
  if (found.size() < baseline) talk_.server.tainted = true;
  if (found.size() <= baseline) return true;
  if (pinned || reshaped || baseline > 0) return false;

  std::ranges::sort(statements);
  statements.erase(std::ranges::unique(statements).begin(), statements.end());
  std::vector<std::string> made;
  std::erase_if(statements, [&](const std::string& statement) {
    const auto name = emptied_temp_table(statement);
    const bool exists = name && std::ranges::count(found, *name) > 0;
    if (exists) made.push_back(*name);
    return !exists;
  });
  // Of two statements for one name, either may be the one that made it.
  if (!std::ranges::is_permutation(made, found)) return false;
  talk_.server.temp_tables = talk_.client->change_rare().temp_tables = std::move(statements);
  return true;
}

void TempTables::forget() {
  talk_.server.temp_tables.clear();
  if (talk_.client->rare_state) talk_.client->rare_state->temp_tables.clear();
}

}  // namespace cistern
