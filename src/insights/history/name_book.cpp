#include "insights/history/name_book.h"

namespace cistern::insights {

const std::string& NameBook::text(NameId id) {
  const auto [entry, added] = texts_.try_emplace(id);
  if (added) {
    auto rows = database_.query("SELECT text FROM names WHERE id = ?", id);
    entry->second = rows.next() ? rows.bytes(0) : "(forgotten)";
  }
  return entry->second;
}

NameId NameBook::find(std::string_view text) {
  return database_.number("SELECT id FROM names WHERE text = ?", text).value_or(0);
}

std::string NameBook::example(NameId statement) {
  auto rows = database_.query("SELECT example FROM names WHERE id = ?", statement);
  return std::string(rows.next() ? rows.bytes(0) : "");
}

std::vector<std::int64_t> NameBook::query_ids(NameId statement) {
  std::vector<std::int64_t> ids;
  for (auto rows = database_.query("SELECT query_id FROM query_ids WHERE name = ?", statement);
       rows.next();) {
    ids.push_back(rows.integer(0));
  }
  return ids;
}

std::set<NameId> NameBook::completions(NameId statement) {
  constexpr std::string_view kCut = "…";
  std::set ids{statement};
  std::string start = text(statement);
  if (!start.ends_with(kCut)) return ids;
  start.resize(start.size() - kCut.size());
  const std::string end = start + '\xff';  // which no UTF-8 has
  for (auto rows = database_.query("SELECT id FROM names WHERE text >= ? AND text < ?", start, end);
       rows.next();) {
    ids.insert(rows.integer(0));
  }
  return ids;
}

}  // namespace cistern::insights
