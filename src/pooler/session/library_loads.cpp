#include "pooler/session/library_loads.h"

#include <algorithm>

namespace cistern {

void LibraryLoads::begin_link() {
  named_.clear();
  loaded_ = failed_ = false;
}

void LibraryLoads::note(const SqlEffects& request) {
  request.for_each(Fact::Kind::Library, [this](auto& name) { named_.push_back(name); });
}

bool LibraryLoads::end_transaction() {
  const bool is_certain = named_.size() == 1 || (named_.size() > 1 && !failed_);
  const bool is_known = !loaded_ || is_certain;
  if (loaded_ && is_certain) {
    for (auto* list : {&talk_.client->change_rare().libraries, &talk_.server.residue.libraries}) {
      std::ranges::copy_if(named_, std::back_inserter(*list),
                           [&](auto& name) { return std::ranges::count(*list, name) == 0; });
    }
  }
  begin_link();
  return is_known;
}

}  // namespace cistern
