#include "insights/history/name_writer.h"

#include "common/sql_shape.h"

namespace cistern::insights {
namespace {

std::int64_t stored_fingerprint(const std::string& text) {
  return static_cast<std::int64_t>(fingerprint_sql(text));
}

}  // namespace

NameId NameWriter::intern(const std::string& text, std::int64_t now) {
  const auto [entry, added] = names_.try_emplace(text);
  if (added) {
    // Not an upsert, which would use up an id each time.
    auto id = database_.number(
        "UPDATE names SET last_seen = max(last_seen, ?) WHERE text = ? RETURNING id", now, text);
    if (!id) {
      id = database_.number("INSERT INTO names (last_seen, text) VALUES (?, ?) RETURNING id", now,
                            text);
    }
    entry->second = id.value_or(0);
  }
  return entry->second;
}

// All texts with one query id go under the first that was seen: they differ only in letter case,
// aliases or where they were cut, and the server counts their calls together. Format 1 also gave
// ids to texts of several statements, which must not swallow their parts.
NameId NameWriter::intern_statement(const std::string& text, std::int64_t query_id,
                                    std::int64_t now) {
  if (query_id == 0) return intern_spelling(text, now);
  const auto [entry, added] = query_ids_.try_emplace(query_id);
  if (added) {
    const auto known = database_.number(
        "UPDATE names SET last_seen = max(last_seen, ?) WHERE id = ("
        "  SELECT min(name) FROM query_ids JOIN names ON id = name"
        "  WHERE query_id = ? AND (text = ? OR instr(text, ';') = 0)) RETURNING id",
        now, query_id, text);
    entry->second = known ? *known : intern_spelling(text, now);
    database_.run("INSERT OR IGNORE INTO query_ids VALUES (?, ?)", entry->second, query_id);
  }
  // A pooler knows no query ids, so what it counts under this text must find its way here too.
  const auto spelling = spellings_.find(text);
  if (spelling == spellings_.end() || spelling->second > entry->second) {
    set_spelling(text, entry->second);
  }
  return entry->second;
}

NameId NameWriter::intern_spelling(const std::string& text, std::int64_t now) {
  if (const auto found = spellings_.find(text); found != spellings_.end()) return found->second;
  const auto known = database_.number(
      "UPDATE names SET last_seen = max(last_seen, ?) WHERE id = ("
      "  SELECT name FROM fingerprints WHERE fingerprint = ?) RETURNING id",
      now, stored_fingerprint(text));
  if (known) return spellings_[text] = *known;
  const NameId name = intern(text, now);
  set_spelling(text, name);
  return name;
}

void NameWriter::set_spelling(const std::string& text, NameId name) {
  spellings_[text] = name;
  database_.run("INSERT OR REPLACE INTO fingerprints VALUES (?, ?)", stored_fingerprint(text),
                name);
}

void NameWriter::set_example(NameId statement, const std::string& example) {
  if (examples_.insert(statement).second) {
    database_.run("UPDATE names SET example = ? WHERE id = ?", example, statement);
  }
}

void NameWriter::forget() {
  names_.clear();
  spellings_.clear();
  query_ids_.clear();
  examples_.clear();
}

}  // namespace cistern::insights
