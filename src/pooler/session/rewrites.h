#pragma once

#include <functional>

#include "pooler/session/conversation.h"
#include "pooler/sql/editor.h"

// A few things that a direct connection knows of its session are known only to the pooler. These
// put them into a client's SQL, and give nothing where the SQL needs no change. The result has the
// same columns, and needs the same privileges unless it says otherwise.

namespace cistern {

// Whether a statement that begins so runs now, and stores none of its text.
bool runs_at_once(const Token& first);
// What stands in for a `call`. The call gives a CASE its column's name, and CAST lets it stand in
// FROM too.
std::string case_sql(std::string_view whens, std::string_view call, std::string_view type);
// Has `edit` change the dollar-quoted string at `at`.
using CodeEdit =
    std::function<std::optional<std::string>(std::string_view contents, std::string_view tag)>;
void edit_dollar_string(SqlEditor& editor, std::size_t at, const CodeEdit& edit);

// Makes pg_prepared_statements show which statements PREPARE made, and from what text, and hides
// the pooler's own.
std::optional<std::string> show_own_statements(std::string_view sql, const Dialect& dialect,
                                               const ClientSession& client,
                                               const ServerSession& server);

// Makes each RESET in a DO block return to the `startup` value, as it does on a direct connection.
std::optional<std::string> restore_in_blocks(std::string_view sql, const Dialect& dialect,
                                             const Parameters& startup, bool may_call_set_config);

// Whether `sql` is a SELECT of one call, and nothing else.
bool is_lone_call(std::string_view sql);

// For a statement that is nothing but a call of pg_backend_pid, or of pg_cancel_backend or
// pg_terminate_backend with the process id of a client.
struct ProcessCall {
  std::string sql;
  // To be sent if the statement succeeds. It divides by zero if the caller has no right to.
  std::optional<event::Signal> signal;
};
std::optional<ProcessCall> rewrite_process_call(std::string_view sql,
                                                std::optional<std::string_view> bind,
                                                bool in_transaction, const Conversation& talk);

}  // namespace cistern
