#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"
#include "pooler/wire/message.h"

// What becomes of a client's bytes while they have no server to go to.

namespace cistern {

// What an unlinked client's next message needs.
struct Intake {
  enum class Need : std::uint8_t { Bytes, Server, Close } need = Need::Bytes;
  std::size_t used = 0;
  std::optional<Refusal> refusal;  // with Close, unless the client said goodbye
};

// Deals with the leading messages that need no server, such as data after a failed COPY.
Intake take_in(ClientSession& client, std::string_view bytes, const SessionRules& rules,
               Buffer& to_client);

// The same for a client of the console, which plays the server, and takes one whole Query.
Intake take_in_at_console(std::string_view bytes);

// Answers the first request in `bytes`, if it is a valid one, with an ERROR, as if a server had.
// The next `take_in` drops it, with the rest of its batch.
void fail_first_request(ClientSession& client, std::string_view bytes, const SessionRules& rules,
                        const Refusal& error, Buffer& to_client);

// Has `fail` do that for the first request of each batch in `requests`, and drops them.
void fail_requests(ClientSession& client, Buffer& requests, const SessionRules& rules,
                   Buffer& to_client, const std::function<void(const Message&)>& fail);

// The SQL that a Query, Parse or Bind is about, as far as it has arrived. Nothing for any other
// message, or for a statement that the pooler does not hold. It borrows from both arguments.
std::optional<std::string_view> sql_in(const Message& message, const ClientSession& client);
// Whether the first batch may begin a transaction, and more follows it.
bool has_pipelined_begin(const ClientSession& client, std::string_view requests);

// The size of `requests` up to the end of the first batch, or 0 if it does not reach that far. They
// start with the last `begun` bytes of an earlier one.
std::size_t first_batch_size(std::string_view requests, std::size_t begun);

// Whether whole requests lead up to a Terminate, after the last `begun` bytes of an earlier one.
bool reaches_goodbye(std::string_view requests, std::size_t begun);

}  // namespace cistern
