#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "pooler/wire/buffer.h"

namespace cistern {

enum class Request : std::uint8_t {
  Parse,
  Bind,
  Describe,
  Execute,
  Close,
  Sync,
  Query,    // or FunctionCall: it too ends with ReadyForQuery
  CopyEnd,  // CopyDone or CopyFail, which has no reply but ends the Syncs that COPY ignores
  Ignored,  // such a Sync
};

// Whose request it is, which decides where its replies go.
enum class Role : std::uint8_t {
  Client,        // forwarded
  Support,       // swallowed; an error is that of the client's request that it prepares for
  Prelude,       // swallowed; an error means that the client's state could not be restored
  Probe,         // read by the pooler
  Lookup,        // likewise, from the catalog
  Literal,       // swallowed; an error is kept for the simple Query that follows
  ShapeChanged,  // these two fail on purpose, to abort the transaction as a direct
  StateLimit,    // connection would, and the pooler gives the error
};

struct Expected {
  Request request;
  Role role = Role::Client;
  bool changes_named = false;      // NamedStatements has a change to confirm or undo
  bool changes_unnamed = false;    // likewise UnnamedStatement
  bool continues = false;          // the Query is the first statement of the client's
  bool may_meet_stand_in = false;  // a Bind of a contested name, in a failed transaction
};

// The requests that one server has been sent and has not yet answered, in order, and the buffer
// that they leave through. A batch is the requests up to a Sync or a simple Query.
class ReplyQueue {
 public:
  explicit ReplyQueue(Buffer& to_server) : out_(to_server), ring_(16) {}

  Buffer& out() { return out_; }

  bool empty() const { return answered_ == sent_; }
  Expected& at(std::uint64_t number) { return ring_[number & (ring_.size() - 1)]; }
  Expected& front() { return at(answered_); }
  Expected& back() { return at(sent_ - 1); }

  // Requests are numbered from 0. These are the numbers of the next to send and to answer.
  std::uint64_t sent() const { return sent_; }
  std::uint64_t answered() const { return answered_; }

  // Whether a request of an earlier batch is unanswered. An error could yet undo it without
  // skipping the current batch, so nothing may build on it.
  bool in_doubt(std::uint64_t number) const { return number >= answered_ && number < batch_start_; }

  // Whether the request at the front, which has failed, is this one or makes the server skip it.
  bool error_reaches(std::uint64_t number);

  // The number of the first request after the last Sync or Query.
  std::uint64_t batch_start() const { return batch_start_; }

  // Notes a request that the caller writes to `out`.
  void push(Expected expected);
  void pop();

  bool batch_open() const { return batch_open_; }
  void set_batch_open(bool open) { batch_open_ = open; }

  // The transaction status in the last ReadyForQuery.
  char status() const { return status_; }
  void set_status(char status) { status_ = status; }

  // While the server is in a block that `status` does not show, nothing may be sent; see HeadStart.
  void set_held(bool held) { held_ = held; }

  bool drained() const { return empty() && !batch_open_; }
  // A prelude has been sent, and nothing after it.
  bool ends_in_prelude() { return batch_open_ && back().role == Role::Prelude; }
  // A batch is open that holds more than a prelude.
  bool in_clients_batch() { return batch_open_ && !ends_in_prelude(); }
  // Nothing is outstanding, and no transaction is open.
  bool idle() const { return drained() && status_ == 'I'; }

  // Requests of the pooler's own.
  void parse(Role role, std::string_view name, std::string_view sql, std::string_view types = {});
  void describe(Role role, std::string_view statement);
  void close(Role role, std::string_view statement);
  void query(Role role, std::string_view sql);
  // Puts a statement at the start of the next `query`, which must be the next request. Its replies
  // are matched like an Execute's.
  void lead_query(Role role, std::string_view sql);
  bool has_lead() const { return !lead_.empty(); }
  void sync(Role role);
  // Runs `sql`, with results in binary, through the unnamed statement and portal.
  void run(Role role, std::string_view sql);
  // The same, leaving the unnamed statement and portal to the client.
  void run_aside(Role role, std::string_view sql);
  // Runs a statement that has been parsed, through the unnamed portal.
  void call(Role role, std::string_view statement, std::optional<std::string_view> argument) {
    execute(role, "", statement, argument);
  }
  // Makes the server send the replies that it is keeping for the end of the batch.
  void flush();

 private:
  void add(Expected expected);
  void run_as(Role role, std::string_view name, std::string_view sql);
  void execute(Role role, std::string_view portal, std::string_view statement,
               std::optional<std::string_view> argument = std::nullopt);

  Buffer& out_;
  std::vector<Expected> ring_;
  Buffer lead_;
  std::uint64_t sent_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t batch_start_ = 0;
  std::uint64_t flushed_ = 0;
  bool batch_open_ = false;
  bool held_ = false;
  char status_ = 'I';
};

}  // namespace cistern
