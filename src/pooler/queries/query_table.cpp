#include "pooler/queries/query_table.h"

#include <fmt/core.h>

#include "pooler/queries/request_sql.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/writer.h"

namespace cistern {

QueryScope::QueryScope(std::string_view name) : database(name), key(stable_hash(name)) {}

Refusal block_error(std::uint64_t fingerprint) {
  return {
      std::string(sqlstate::kInsufficientPrivilege),
      fmt::format("this statement is blocked at the pooler (BLOCK QUERY {:016x})", fingerprint)};
}

QueryRecord& QueryTable::identify(const QueryScope& scope, std::string_view sql) {
  const std::uint64_t hash = stable_hash(sql.substr(0, kLongestFingerprinted)) ^ scope.key;
  const Seen& seen = place_of(hash);
  return seen.hash == hash && seen.record != nullptr ? *seen.record : look_up(scope, sql, hash);
}

QueryRecord& QueryTable::identify(const QueryScope& scope, const Statement& statement) {
  const std::uint64_t hash = statement.definition_hash ^ scope.key;
  const Seen& seen = place_of(hash);
  return seen.hash == hash && seen.record != nullptr
             ? *seen.record
             : look_up(scope, sql_of(*statement.definition), hash);
}

QueryRecord* QueryTable::find(const QueryScope& scope, std::uint64_t fingerprint) const {
  const auto found = records_.find(fingerprint ^ scope.key);
  return found != records_.end() ? found->second.get() : nullptr;
}

QueryRecord& QueryTable::look_up(const QueryScope& scope, std::string_view sql,
                                 std::uint64_t hash) {
  const std::uint64_t fingerprint = fingerprint_of(sql);
  QueryRecord* record = find(scope, fingerprint);
  if (record == nullptr) {
    make_room();
    auto made = std::make_unique<QueryRecord>();
    made->database = scope.database;
    made->fingerprint = fingerprint;
    made->text = display_text(sql);
    made->only_begins = only_begins(made->text);
    record = (records_[fingerprint ^ scope.key] = std::move(made)).get();
  }
  place_of(hash) = {hash, record};
  return *record;
}

void QueryTable::make_room() {
  constexpr std::size_t kFewest = 256;
  if (records_.size() < held_ + std::max(capacity_, kFewest)) return;
  if (overflow_) overflow_(take_report());
  seen_ = {};
  absl::erase_if(records_, [](const auto& entry) { return entry.second->holders == 0; });
  held_ = records_.size();
}

QueryTable::Report QueryTable::take_report() {
  Report report;
  for (const auto& [key, record] : records_) {
    if (record->counts.empty()) continue;
    report.push_back(
        {record->database, record->fingerprint, record->text, std::exchange(record->counts, {})});
  }
  return report;
}

}  // namespace cistern
