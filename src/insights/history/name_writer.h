#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <string>

#include "insights/history/dimension.h"
#include "insights/history/sqlite.h"

namespace cistern::insights {

// Gives text the number by which a history file refers to it, and marks it as in use.
class NameWriter {
 public:
  // `database` must outlive the writer.
  explicit NameWriter(Sqlite& database) : database_(database) {}

  NameId intern(const std::string& text, std::int64_t now);
  // Spellings of one statement get one number. `query_id` is 0 if it is not known.
  NameId intern_statement(const std::string& text, std::int64_t query_id, std::int64_t now);
  void set_example(NameId statement, const std::string& example);

  // A name is marked only once until this is called, which must be each hour.
  void forget();
  std::size_t remembered() const { return names_.size() + query_ids_.size() + spellings_.size(); }

 private:
  NameId intern_spelling(const std::string& text, std::int64_t now);
  void set_spelling(const std::string& text, NameId name);

  Sqlite& database_;
  absl::flat_hash_map<std::string, NameId> names_, spellings_;
  absl::flat_hash_map<std::int64_t, NameId> query_ids_;
  absl::flat_hash_set<NameId> examples_;
};

}  // namespace cistern::insights
