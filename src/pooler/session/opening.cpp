#include "pooler/session/opening.h"

#include <fmt/core.h>

#include "pooler/sql/editor.h"
#include "pooler/sql/transaction_control.h"

namespace cistern {

bool Opening::has_savepoint(std::string_view sql) {
  while (!sql.empty()) {
    if (control_in(take_statement(sql, true)) == Control::Savepoint) return true;
  }
  return false;
}

void Opening::begin_transaction() {
  sql_.clear();
  completed_ = 0;
  is_all_ = true;
}

void Opening::note(const SqlEffects& request, std::string_view sql) {
  using namespace effect;
  constexpr Flags kAllowed = kBegins | kSettings | kAffectsPlans | kMovesNames | kReadsSession |
                             kPrecedesSnapshot | kDropsRole;
  constexpr std::size_t kLongest = 4 << 10;
  is_all_ &= (request.flags & ~kAllowed) == kUtility && request.resets.empty() &&
             sql_.size() + sql.size() <= kLongest;
  if (is_all_) sql_.append(sql).append("\n;");
}

std::optional<std::string> Opening::replay(const Dialect& dialect) const {
  if (!is_all()) return std::nullopt;
  const SqlEditor tokens(sql_, dialect);
  std::string sql = "BEGIN";
  std::size_t count = 0;
  for (std::size_t at = 0, end = 0; at < tokens.size(); at = ++end) {
    while (tokens[end] && !tokens[end].is(';')) ++end;
    if (end == at) continue;
    const Token& verb = tokens[at];
    const Token& second = tokens[at + 1];
    const bool sets = verb.is("set") && !tokens[at + 2].is("snapshot");
    if (count++ == 0) {
      if (!verb.is("begin") && !verb.is("start")) return std::nullopt;
      const std::size_t modes = at + (second.is("transaction") || second.is("work") ? 2 : 1);
      if (modes < end) sql += fmt::format("; SET TRANSACTION {}", tokens.text(modes, end - 1));
    } else if (sets || verb.is("savepoint")) {
      sql += fmt::format("; {}", tokens.text(at, end - 1));
    } else if (!verb.is("show")) {
      return std::nullopt;
    }
  }
  return count > 0 && count == completed_ ? std::optional(std::move(sql)) : std::nullopt;
}

}  // namespace cistern
