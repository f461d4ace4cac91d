#include "pooler/session/statement.h"

#include <atomic>
#include <mutex>

#include "pooler/wire/hash.h"
#include "pooler/wire/message.h"

namespace cistern {
namespace {

class DefinitionTable {
 public:
  Definition intern(std::string_view fields) {
    const std::lock_guard lock(mutex_);
    if (const auto found = table_.find(fields); found != table_.end()) {
      if (Definition alive = found->second.lock()) return alive;
      table_.erase(found);
    }
    Definition made(new std::string(fields), [this](const std::string* text) { forget(text); });
    table_.emplace(*made, made);
    return made;
  }

 private:
  void forget(const std::string* text) {
    const std::unique_ptr<const std::string> owned(text);
    const std::lock_guard lock(mutex_);
    const auto found = table_.find(*text);
    // The entry may already be that of a newer, equal definition.
    if (found != table_.end() && found->first.data() == text->data()) table_.erase(found);
  }

  std::mutex mutex_;
  absl::flat_hash_map<std::string_view, std::weak_ptr<const std::string>> table_;
};

std::atomic<std::uint64_t> last_statement_id{0};

}  // namespace

void continue_statement_ids(std::uint64_t last) { last_statement_id = last; }

Definition intern_definition(std::string_view fields) {
  static DefinitionTable table;
  return table.intern(fields);
}

std::uint64_t hash_parameter_description(std::string_view body) { return stable_hash(body) | 1; }

std::uint64_t hash_row_description(std::string_view body) {
  std::uint64_t hash = 0;
  Reader reader(body);
  for (int left = reader.u16(); left > 0 && reader.ok(); --left) {
    const std::string_view name = reader.text();
    reader.bytes(6);  // where the column comes from, which PostgreSQL lets change
    hash = stable_hash(reader.bytes(12), stable_hash(name, hash));
  }
  return hash | 1;
}

Statement::Statement(std::string_view fields)
    : id(++last_statement_id), definition(intern_definition(fields)) {}

std::uint64_t Statement::latest_id() { return last_statement_id; }

}  // namespace cistern
