#include "pooler/sql/create_tracker.h"

#include <utility>

namespace cistern {

void CreateTracker::see(const Token& token) {
  const Token before = std::exchange(previous_, token);
  if (!open_) {
    open_ = token.is("create") && !before.is("as") && !before.is('.');
  } else if (token.is('(')) {
    ++depth_;
  } else if (token.is(')') && depth_ > 0) {
    --depth_;
  } else if (token.is("atomic") && before.is("begin") && depth_ == 0) {
    atomic_ = true;
  } else if (token.is("end") && (before.is(';') || before.is("atomic"))) {
    atomic_ = false;
  } else if (token.is(';')) {
    open_ = is_nested();
  }
}

}  // namespace cistern
