#include "pooler/session/lost_transaction.h"

#include "common/absl_text.h"
#include "pooler/session/intake.h"
#include "pooler/session/opening.h"
#include "pooler/sql/text.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// The messages at the start of `bytes` that run one statement, if they are all there.
std::string_view first_execution(std::string_view bytes) {
  std::string_view rest = bytes;
  auto message = take_message(rest);
  const auto is = [&](char type) { return message && message->type == type; };
  if (is(frontend::kQuery)) return message->bytes;
  if (is(frontend::kParse)) message = take_message(rest);
  if (!is(frontend::kBind)) return {};
  message = take_message(rest);
  if (is(frontend::kDescribe) && message->body().starts_with('P')) message = take_message(rest);
  return is(frontend::kExecute) ? bytes.substr(0, bytes.size() - rest.size()) : "";
}

void answer_as_rollback(ClientSession& client, std::string_view execution, Buffer& to_client) {
  client.unread = execution.size();
  while (const auto request = take_message(execution)) {
    switch (request->type) {
      case frontend::kParse:
        client.unnamed = request->body().substr(1);
        write_empty(to_client, backend::kParseComplete);
        break;
      case frontend::kBind: write_empty(to_client, backend::kBindComplete); break;
      case frontend::kDescribe: write_empty(to_client, backend::kNoData); break;
      default: Writer(to_client, backend::kCommandComplete).text("ROLLBACK");
    }
    if (request->type != frontend::kQuery) continue;
    client.unnamed.clear();
    write_own_ready(client, 'I', to_client);
  }
}

// A Close never fails in PostgreSQL, so some drivers do not read its answer. Given the error, they
// would take the ROLLBACK that answers their COMMIT for a success.
bool answer_close(ClientSession& client, const Message& request, Buffer& to_client) {
  if (request.type != frontend::kClose || !request.whole()) return false;
  Reader reader(request.body());
  const char kind = reader.byte();
  const std::string_view name = reader.text().substr(0, kMaxNameLength);
  if (!reader.ok() || (kind != 'S' && kind != 'P')) return false;
  if (kind == 'S') {
    if (name.empty()) client.unnamed.clear();
    if (const auto closed = client.statements.extract(to_absl(name)))
      client.statement_bytes -= closed.mapped()->bytes();
  }
  client.unread = request.size;
  write_empty(to_client, backend::kCloseComplete);
  return true;
}

}  // namespace

const Refusal& lost_transaction_error() {
  static const Refusal error{
      "40001",
      "the transaction was rolled back, because its server failed or was restarted; try it again"};
  return error;
}

void lose_transaction(ClientSession& client, bool failed, bool told) {
  RareState& rare = client.change_rare();
  rare.opening = failed ? Opening::kFailed : "BEGIN";
  rare.loss = told ? Loss::Told : Loss::Untold;
}

void write_own_ready(ClientSession& client, char status, Buffer& to_client) {
  // After a savepoint, only the next server can say what an error has undone.
  const RareState& rare = client.rare();
  if (rare.reverted && rare.loss != Loss::Untold && status != 'T' &&
      !Opening::has_savepoint(rare.opening)) {
    const auto told = std::exchange(client.reported, std::move(client.change_rare().reverted));
    client.reported->for_each([&](std::string_view name, std::string_view value) {
      if (told->find(name) != value) write_parameter_status(to_client, name, value);
    });
  }
  write_ready(to_client, status);
}

// A ROLLBACK is answered here too if it can be, so that it does not wait for the next writer. A
// COMMIT that fails ends the transaction, as in PostgreSQL.
bool answer_in_lost_transaction(ClientSession& client, std::string_view bytes,
                                const SessionRules& rules, Buffer& to_client) {
  using enum Control;
  const Message first = *peek_message(bytes);
  if (answer_close(client, first, to_client)) return true;
  std::string_view rest = first.whole() ? sql_in(first, client).value_or("") : "";
  const Control control = control_in(take_statement(rest, true));
  const std::string_view execution = rest.empty() ? first_execution(bytes) : "";
  RareState& rare = client.change_rare();
  const bool told = std::exchange(rare.loss, Loss::None) == Loss::Told;
  const bool fails = control == RollbackTo || (!told && control != Rollback);
  // Only a server can make a named statement.
  const bool names = first.type == frontend::kParse && !first.body().starts_with('\0');
  const bool ends =
      !execution.empty() && (control == Commit || control == Rollback) && (fails || !names);
  rare.opening = ends ? "" : Opening::kFailed;
  if (fails) {
    if (!ends) rare.loss = Loss::Told;
    fail_first_request(client, bytes, rules, lost_transaction_error(), to_client);
    return true;
  }
  if (ends) answer_as_rollback(client, execution, to_client);
  return ends;
}

}  // namespace cistern
