#pragma once

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// A transaction whose server has gone before it ended. It has been rolled back, so the client stays
// and is told to try again, with the error that frameworks retry.

const Refusal& lost_transaction_error();

// Notes that. `failed` is whether the client believes that it has failed, and `told` whether it has
// had that error.
void lose_transaction(ClientSession& client, bool failed, bool told);

// A ReadyForQuery that comes from no server. It follows word of what such a transaction has undone.
void write_own_ready(ClientSession& client, char status, Buffer& to_client);

// For a client in such a transaction: answers the first request in `bytes` and has it dropped,
// unless that takes a server. Returns whether it has.
bool answer_in_lost_transaction(ClientSession& client, std::string_view bytes,
                                const SessionRules& rules, Buffer& to_client);

}  // namespace cistern
