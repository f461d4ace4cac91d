#pragma once

#include <optional>
#include <variant>

#include "pooler/session/reply_queue.h"
#include "pooler/session/session.h"
#include "pooler/session/statement_observer.h"
#include "pooler/sql/commands.h"
#include "pooler/sql/dialect.h"
#include "pooler/wire/time.h"

namespace cistern {

// What a client's SQL means for the rest of the pooler. Act on it before the client hears more.
namespace event {
struct CatalogChanged {};
struct AccessChanged {};  // who may log in, or with which defaults
struct Vacate {           // a command is waiting for all connections to this database to end
  std::string database;
};
struct Signal {  // pg_cancel_backend or pg_terminate_backend of another client has been allowed
  std::uint32_t pid;
  bool terminates;
};
}  // namespace event
using Event =
    std::variant<event::CatalogChanged, event::AccessChanged, event::Vacate, event::Signal>;

// Why a request never ran on a server that must now be closed.
enum class Setback : std::uint8_t {
  None,
  Cancelled,  // the client's cancel hit the prelude
  Retry,      // the prelude failed, and another server may do
};

// What a shared pipeline has said of its reads, which are not resolved one by one.
struct SharedReads {
  bool isolated = false;  // they run code, and the pipeline cleans up after each
  // What made them seem harmless, and must still be so: the version of that code, or else that
  // these names reach none.
  std::string code_version;
  std::vector<std::string> relations;
  std::vector<std::string> functions;

  bool name_anything() const { return !relations.empty() || !functions.empty(); }
};

Dialect dialect_of(const ClientSession& client);
// Fills `effects` for the client's `sql`. With its dialect in doubt, they are those of every one.
void scan_for(const ClientSession& client, std::string_view sql, SqlEffects& effects,
              bool dialect_in_doubt = false);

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
  StatementObserver* observer = nullptr;
  Time now;

  // Fixed for the length of a link, whatever a reload does to `rules`.
  PoolMode mode = PoolMode::Session;
  bool tracks = false;      // session state is followed through the SQL
  bool translates = false;  // prepared statements are the pooler's
  const SharedReads* shared = nullptr;

  // Not zero once the transaction has changed a custom setting, or one by which constants are read.
  // What is prepared from then on is shared with no other client.
  std::uint64_t parse_epoch = 0;
  // A request that may change the dialect has yet to be answered by a ReadyForQuery, with which the
  // server reports that.
  bool dialect_in_doubt = false;
  // A query string has been sent up to here, and the client has not been told that it has ended.
  std::size_t query_sent = 0;

  std::optional<Refusal> refusal;  // once set, the client must be disconnected
  Setback setback = Setback::None;
  std::vector<Event> events;

  void refuse(std::string_view code, std::string message) {
    if (!refusal) refusal = {std::string(code), std::move(message)};
  }
  bool broken() const { return refusal || setback != Setback::None; }

  // From PostgreSQL 18, whatever follows an Execute in its batch is in a transaction block.
  bool batches_are_blocks() const { return server.version >= 18; }

  bool standard_strings() const {
    return client->reported->find("standard_conforming_strings") != "off";
  }
  Dialect dialect() const { return dialect_of(*client); }
  void scan(std::string_view sql, SqlEffects& effects) const {
    scan_for(*client, sql, effects, dialect_in_doubt);
  }
};

}  // namespace cistern
