#pragma once

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "insights/history/name_book.h"
#include "insights/history/overview.h"

namespace cistern::insights {

// A view's filters, as a test of stored names.
class Selection {
 public:
  // `names` must outlive the selection.
  Selection(std::vector<Filter> filters, NameBook& names);

  // Each with both its name and its id.
  const std::vector<Filter>& filters() const { return filters_; }
  bool is_everything() const { return filters_.empty(); }
  // The statement, if the filters name exactly one.
  std::optional<NameId> statement() const;
  bool admits_statement(NameId statement) const;

  bool admits(const ByDimension<NameId>& names) {
    for (const auto& [dimension, ids] : allowed_) {
      if (std::ranges::find(ids, names[dimension]) == ids.end()) return false;
    }
    return tags_.empty() || has_tags(names[Dimension::Tag]);
  }

 private:
  bool has_tags(NameId set);

  NameBook& names_;
  std::vector<Filter> filters_;
  std::vector<std::pair<Dimension, std::vector<NameId>>> allowed_;
  std::vector<std::string> tags_;
  absl::flat_hash_map<NameId, bool> tag_sets_;
};

}  // namespace cistern::insights
