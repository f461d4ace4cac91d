#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "pooler/sql/dialect.h"
#include "pooler/sql/effects.h"

namespace cistern {

// The statements of a transaction for as long as they are only BEGIN, SET, SAVEPOINT and
// SHOW. Such a transaction has read and locked nothing, so it can begin again on
// another server.
class Opening {
 public:
  // What ends the SQL for a transaction that has failed, and the least such SQL.
  static constexpr std::string_view kFailure = "; SELECT 1 / 0";
  static constexpr std::string_view kFailed = "BEGIN; SELECT 1 / 0";

  // Whether the SQL for a transaction sets a savepoint.
  static bool has_savepoint(std::string_view sql);

  void begin_transaction();
  // Notes a request that is about to run.
  void note(const SqlEffects& request, std::string_view sql);
  void on_command_complete() { ++completed_; }
  void on_error() { is_all_ = false; }

  // Whether the transaction may still consist of nothing else.
  bool is_all() const { return is_all_ && !sql_.empty(); }
  // One Query that does the same, if that is so and all of it has run. Whatever fails in it, it
  // leaves a transaction open.
  std::optional<std::string> replay(const Dialect& dialect) const;

 private:
  std::string sql_;
  std::size_t completed_ = 0;
  bool is_all_ = false;
};

}  // namespace cistern
