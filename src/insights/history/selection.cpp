#include "insights/history/selection.h"

#include "insights/text/views.h"

namespace cistern::insights {

Selection::Selection(std::vector<Filter> filters, NameBook& names)
    : names_(names), filters_(std::move(filters)) {
  std::map<Dimension, std::vector<NameId>> allowed;
  for (Filter& filter : filters_) {
    if (filter.id != 0) {
      filter.name = names.text(filter.id);
    } else {
      filter.id = names.find(filter.name);
    }
    if (filter.dimension == Dimension::Tag) {
      tags_.push_back(filter.name);
    } else {
      allowed[filter.dimension].push_back(filter.id);
    }
  }
  allowed_.assign(allowed.begin(), allowed.end());
}

std::optional<NameId> Selection::statement() const {
  if (std::ranges::count(filters_, Dimension::Sql, &Filter::dimension) != 1) return std::nullopt;
  return std::ranges::find(filters_, Dimension::Sql, &Filter::dimension)->id;
}

bool Selection::admits_statement(NameId statement) const {
  return std::ranges::all_of(allowed_, [&](const auto& entry) {
    return entry.first != Dimension::Sql || std::ranges::count(entry.second, statement) > 0;
  });
}

bool Selection::has_tags(NameId set) {
  const auto [entry, added] = tag_sets_.try_emplace(set);
  if (added) {
    const auto present = split(names_.text(set), kTagSeparator);
    entry->second = std::ranges::all_of(
        tags_, [&](const std::string& tag) { return std::ranges::count(present, tag) > 0; });
  }
  return entry->second;
}

}  // namespace cistern::insights
