#pragma once

#include <functional>

#include "pooler/session/conversation.h"

// A few things that a direct connection knows of its session are known only to the pooler. These
// put them into a client's SQL, and give nothing where the SQL needs no change. The result has the
// same columns, and needs the same privileges unless it says otherwise.

namespace cistern {

// Gives currval and lastval their `values`, which needs no privilege. `effects_of` is asked about
// the text before each call, as what that advances is newer. With `only_these`, currval of any
// other sequence fails without reading it.
std::optional<std::string> answer_sequence_reads(
    std::string_view sql, const Dialect& dialect, const SequenceValues& values,
    const std::function<SqlEffects(std::string_view)>& effects_of, bool only_these = false);
// The name of that sequence, if this is such a failure.
std::optional<std::string_view> unread_sequence(std::string_view code, std::string_view message);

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
