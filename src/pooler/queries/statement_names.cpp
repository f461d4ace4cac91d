#include "pooler/queries/statement_names.h"

#include <algorithm>

#include "pooler/wire/hash.h"

namespace cistern {
namespace {

std::uint64_t key_of(std::string_view name) { return stable_hash(name.substr(0, kMaxNameLength)); }

}  // namespace

QueryRecord* StatementNames::find(std::string_view name) {
  if (name.empty()) return unnamed_.get();
  const auto found = named_.find(key_of(name));
  if (found == named_.end()) return nullptr;
  found->second.used = ++clock_;
  return found->second.record.get();
}

void StatementNames::set(std::string_view name, QueryRecord* record) {
  if (name.empty()) {
    unnamed_ = QueryRef(record);
    return;
  }
  named_.erase(key_of(name));
  if (record == nullptr) return;
  if (named_.size() >= capacity_) {
    named_.erase(
        std::ranges::min_element(named_, {}, [](const auto& each) { return each.second.used; }));
  }
  named_[key_of(name)] = {QueryRef(record), ++clock_};
}

void StatementNames::clear() {
  unnamed_ = {};
  if (!named_.empty()) named_.clear();
}

}  // namespace cistern
