#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "insights/history/dimension.h"
#include "insights/history/sqlite.h"

namespace cistern::insights {

// Looks up the text that frames refer to by number. Id 0 is that of no name.
class NameBook {
 public:
  explicit NameBook(Sqlite& database) : database_(database) {}

  const std::string& text(NameId id);
  NameId find(std::string_view text);
  std::string example(NameId statement);
  std::vector<std::int64_t> query_ids(NameId statement);
  // The statement itself and, if its text was cut, all that begin with what is left.
  std::set<NameId> completions(NameId statement);

 private:
  Sqlite& database_;
  std::map<NameId, std::string> texts_;
};

}  // namespace cistern::insights
