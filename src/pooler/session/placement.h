#pragma once

#include "pooler/session/opening.h"
#include "pooler/session/unnamed_statement.h"

namespace cistern {

// Keeps a request from a server whose Residue would give it a wrong answer. A transaction that is
// only an Opening is rolled back there, and begun again on the next server.
//
// The caller must know that nothing else keeps the client on this one.
class Placement {
 public:
  Placement(Conversation& talk, UnnamedStatement& unnamed) : talk_(talk), unnamed_(unnamed) {}

  void begin_transaction() { opening_.begin_transaction(); }
  // The transaction cannot leave, as when it began in another process.
  void stay() { opening_ = {}; }
  void end_transaction();

  void before(const SqlEffects& request, std::string_view sql) { opening_.note(request, sql); }
  // Notes the types that a request leaves on the server.
  void note(const SqlEffects& request);
  void on_command_complete() { opening_.on_command_complete(); }
  void on_error() { opening_.on_error(); }

  // Between transactions. Whether the client should give this server back and wait for another,
  // with the needs that this notes in its session.
  bool turns_down(const SqlEffects& request);

  bool may_leave() const { return opening_.is_all(); }
  // Then this rolls the transaction back if it must. Returns whether the request must wait.
  bool await_leaving(const SqlEffects& request);
  // Whether the client's transaction is between two servers.
  bool is_moving() const { return !talk_.client->rare().opening.empty(); }
  // Begins it here. Returns its effects once that is done, and until then nothing.
  std::optional<SqlEffects> reopen();

 private:
  Conversation& talk_;
  UnnamedStatement& unnamed_;
  Opening opening_;
  TypePath type_path_;
  bool has_path_ = false;  // that has noted something
};

}  // namespace cistern
