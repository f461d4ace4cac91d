#include "pooler/session/statement.h"

#include <atomic>

#include "pooler/wire/hash.h"
#include "pooler/wire/message.h"

namespace cistern {
namespace {

// One thread's, so that a Parse takes no lock.
class DefinitionTable {
 public:
  Definition intern(std::string_view fields, std::uint64_t hash) {
    if (table_.size() >= sweep_at_) sweep();
    std::weak_ptr<const std::string>& known = table_[hash];
    Definition definition = known.lock();
    if (!definition || *definition != fields)
      known = definition = std::make_shared<const std::string>(fields);
    return definition;
  }

 private:
  static constexpr std::size_t kSmall = 256;

  void sweep() {
    absl::erase_if(table_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * table_.size() + kSmall;
  }

  absl::flat_hash_map<std::uint64_t, std::weak_ptr<const std::string>> table_;
  std::size_t sweep_at_ = kSmall;
};

thread_local DefinitionTable definitions;
std::atomic<std::uint64_t> last_statement_id{0};

}  // namespace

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
    : id(++last_statement_id),
      definition_hash(stable_hash(fields)),
      definition(definitions.intern(fields, definition_hash)) {}

std::uint64_t Statement::latest_id() { return last_statement_id; }

}  // namespace cistern
