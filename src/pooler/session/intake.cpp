#include "pooler/session/intake.h"

#include "common/absl_text.h"
#include "pooler/session/lost_transaction.h"
#include "pooler/session/opening.h"
#include "pooler/session/request_check.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Whether the relay could send any of this request. Until then a server would be of no use, and
// would come straight back.
bool can_start(const Message& message, const SessionRules& rules) {
  constexpr std::size_t kMoreThanAnyNames = kMaxNames + (1 << 10);
  const bool may_be_read =
      rules.mode != PoolMode::Session && message.size <= rules.max_session_state;
  return message.whole() || (!may_be_read && message.bytes.size() >= kMoreThanAnyNames);
}

char status_of(const ClientSession& client) {
  const std::string& opening = client.rare().opening;
  if (opening.empty()) return 'I';
  return opening.ends_with(Opening::kFailure) ? 'E' : 'T';
}

// Whether SQL follows any Closes at the start of `requests`, in the same batch.
bool leads_up_to_sql(std::string_view requests) {
  while (const auto message = take_message(requests)) {
    const char type = message->type;
    if (type != frontend::kClose && type != frontend::kFlush)
      return type == frontend::kParse || type == frontend::kBind || type == frontend::kQuery;
  }
  return false;
}

// Drivers put these ahead of their next request, which should be the one to choose the server.
bool close_statement(const Message& close, ClientSession& client, const SessionRules& rules) {
  const RareState& rare = client.rare();
  if (!close.whole() || !rules.tracking || rules.mode == PoolMode::Session ||
      !rare.opening.empty() || rare.loss != Loss::None) {
    return false;
  }
  Reader reader(close.body());
  const bool of_statement = reader.byte() == 'S';
  const std::string_view name = reader.text().substr(0, kMaxNameLength);
  if (!of_statement || name.empty() || !reader.ok() || !reader.rest().empty()) return false;
  if (const auto entry = client.statements.extract(to_absl(name)))
    client.statement_bytes -= entry.mapped()->bytes();
  return true;
}

}  // namespace

Intake take_in(ClientSession& client, std::string_view bytes, const SessionRules& rules,
               Buffer& to_client) {
  Intake intake;
  bool takes_closes = false;
  while (true) {
    const std::size_t dropped = std::min(client.unread, bytes.size() - intake.used);
    client.unread -= dropped;
    intake.used += dropped;
    const auto message = peek_message(bytes.substr(intake.used));
    if (!message) return intake;
    intake.refusal = check_request(*message, rules);
    if (intake.refusal || message->type == frontend::kTerminate) {
      intake.need = Intake::Need::Close;
      return intake;
    }
    switch (message->type) {
      case frontend::kSync:
        client.awaits_sync = false;
        write_own_ready(client, status_of(client), to_client);
        break;
      case frontend::kFlush:
      case frontend::kCopyData:
      case frontend::kCopyDone:
      case frontend::kCopyFail: break;
      default:
        if (client.awaits_sync) break;
        takes_closes = message->type == frontend::kClose &&
                       (takes_closes || leads_up_to_sql(bytes.substr(intake.used)));
        if (takes_closes && close_statement(*message, client, rules)) {
          write_empty(to_client, backend::kCloseComplete);
          break;
        }
        if (can_start(*message, rules)) intake.need = Intake::Need::Server;
        return intake;
    }
    client.unread = message->size;
  }
}

Intake take_in_at_console(std::string_view bytes) {
  constexpr std::size_t kLongestCommand = 1 << 20;
  const auto refuse = [](const char* why) {
    return Intake{.need = Intake::Need::Close,
                  .refusal = Refusal{std::string(sqlstate::kProtocolViolation), why}};
  };
  const auto message = peek_message(bytes);
  if (!message) return {};
  if (message->type == frontend::kTerminate) return {.need = Intake::Need::Close};
  if (message->type != frontend::kQuery) {
    return refuse("extended query protocol not supported by admin console");
  }
  if (!message->valid()) return refuse("invalid message length");
  if (message->size > kLongestCommand) return refuse("console command is longer than 1 MB");
  return {.need = message->whole() ? Intake::Need::Server : Intake::Need::Bytes};
}

void fail_first_request(ClientSession& client, std::string_view bytes, const SessionRules& rules,
                        const Refusal& error, Buffer& to_client) {
  const auto message = peek_message(bytes);
  if (!message || client.unread > 0 || check_request(*message, rules) ||
      message->type == frontend::kTerminate) {
    return;
  }
  const bool simple = message->type == frontend::kQuery || message->type == frontend::kFunctionCall;
  write_error(to_client, "ERROR", error.code, error.message);
  client.awaits_sync = !simple;
  if (client.rare_state) client.rare_state->needs.reset();
  if (status_of(client) == 'T') client.change_rare().opening.append("\n").append(Opening::kFailure);
  if (!simple) return;
  client.unread = message->size;
  write_own_ready(client, status_of(client), to_client);
}

void fail_requests(ClientSession& client, Buffer& requests, const SessionRules& rules,
                   Buffer& to_client, const std::function<void(const Message&)>& fail) {
  while (true) {
    const Intake intake = take_in(client, requests.view(), rules, to_client);
    requests.consume(intake.used);
    const auto next = peek_message(requests.view());
    if (!next || intake.need == Intake::Need::Close) return;
    fail(*next);
  }
}

std::optional<std::string_view> sql_in(const Message& message, const ClientSession& client) {
  Reader reader(message.body());
  if (message.type == frontend::kQuery) return sql_of(reader.rest());
  if (message.type != frontend::kParse && message.type != frontend::kBind) return std::nullopt;
  reader.text();
  if (message.type == frontend::kParse) return sql_of(reader.rest());

  const std::string_view name = reader.text().substr(0, kMaxNameLength);
  if (!reader.ok() || (name.empty() && client.unnamed.empty())) return std::nullopt;
  if (name.empty()) return sql_of(client.unnamed);
  const auto found = client.statements.find(to_absl(name));
  if (found == client.statements.end()) return std::nullopt;
  return sql_of(*found->second->definition);
}

bool has_pipelined_begin(const ClientSession& client, std::string_view requests) {
  const std::size_t size = first_batch_size(requests, 0);
  if (size == requests.size()) return false;
  SqlEffects effects;
  for (std::string_view batch = requests.substr(0, size); const auto request = take_message(batch);)
    scan_sql(sql_in(*request, client).value_or(""), {}, effects);
  return effects.has(effect::kBegins);
}

std::size_t first_batch_size(std::string_view requests, std::size_t begun) {
  std::string_view rest = requests.substr(std::min(begun, requests.size()));
  while (const auto message = take_message(rest)) {
    const char type = message->type;
    if (type == frontend::kSync || type == frontend::kQuery || type == frontend::kFunctionCall) {
      return requests.size() - rest.size();
    }
  }
  return 0;
}

bool reaches_goodbye(std::string_view requests, std::size_t begun) {
  requests.remove_prefix(std::min(begun, requests.size()));
  while (const auto message = take_message(requests)) {
    if (message->type == frontend::kTerminate) return true;
  }
  return false;
}

}  // namespace cistern
