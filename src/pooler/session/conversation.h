#pragma once

#include <optional>

#include "pooler/session/reply_queue.h"
#include "pooler/session/session.h"
#include "pooler/wire/time.h"

namespace cistern {

// What the parts of a Link share: the two sides, and the requests between them.
struct Conversation {
  Conversation(ServerSession& server_session, Buffer& to_server)
      : server(server_session), queue(to_server) {}

  ServerSession& server;
  ReplyQueue queue;

  ClientSession* client = nullptr;
  Buffer* to_client = nullptr;
  const SessionRules* rules = nullptr;
  Stats* stats = nullptr;
  Time now;

  // Fixed for the length of a link, whatever a reload does to `rules`.
  PoolMode mode = PoolMode::Session;
  bool tracks = false;      // session state is followed through the SQL
  bool translates = false;  // prepared statements are the pooler's

  // Not zero once the transaction has changed a custom setting, or one by which constants are read.
  // What is prepared from then on is shared with no other client.
  std::uint64_t parse_epoch = 0;

  std::optional<Refusal> refusal;  // once set, the client must be disconnected

  void refuse(std::string_view code, std::string message) {
    if (!refusal) refusal = {std::string(code), std::move(message)};
  }

  // From PostgreSQL 18, whatever follows an Execute in its batch is in a transaction block.
  bool batches_are_blocks() const { return server.reported.find("server_version") >= "18"; }

  bool standard_strings() const {
    return client->reported->find("standard_conforming_strings") != "off";
  }

  void scan(std::string_view sql, SqlEffects& effects) const {
    // Only a backslash makes the setting matter, and looking for one is cheaper.
    scan_sql(sql, !sql.contains('\\') || standard_strings(), rules->state_functions, effects);
  }
};

}  // namespace cistern
