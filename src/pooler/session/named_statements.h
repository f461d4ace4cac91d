#pragma once

#include <deque>
#include <variant>

#include "pooler/session/conversation.h"

namespace cistern {

// Gives each client its own names for prepared statements, on whichever server it is.
//
// A Bind goes to a copy that clients share. SQL (EXECUTE, DEALLOCATE, PREPARE) gets a literal under
// the client's own name. After SQL has prepared or deallocated a name, the server's literal is the
// truth about it until the next probe, or until the client closes or parses it: the name is
// "contested". No name is both a leftover and a literal, or both a leftover and contested.
//
// Bookkeeping changes when a request is sent, and is undone if the server fails or skips it.
class NamedStatements {
 public:
  explicit NamedStatements(Conversation& talk) : talk_(talk) {}

  void begin_link();
  // Closes what earlier clients left under their own names. The queue must be idle.
  void close_foreign_literals();

  // A statement that deallocates those that SQL has prepared, but not for this client or in this
  // transaction. Code that was replaced a moment ago may have left some unseen.
  std::string sweep_sql() const;
  // If the server skipped that, a probe may find them.
  void set_missed_sweep(bool missed) { missed_sweep_ = missed; }

  // Whether an earlier batch has changes whose outcome must be known first.
  bool must_wait() const { return !changes_.empty() && talk_.queue.in_doubt(first_change()); }
  bool is_contested(std::string_view name) const;
  bool any_contested(const SqlEffects& effects) const;

  Statement* find(std::string_view name) const;

  // Sends the client's Parse or Close.
  void parse(std::string_view name, std::string_view fields, SqlEffects& effects);
  // In place of a Parse that would pass max_session_state, sends one that fails.
  void fail_for_size();
  void close(std::string_view name);

  // The name that a Bind or Describe of `statement` (null if the client has none called `name`)
  // must use, having prepared it if need be. Nothing means: ask again after more replies.
  std::optional<std::string_view> resolve(std::string_view name, Statement* statement);

  // Puts in place the literals that SQL with these effects may name. Returns whether it sent any.
  bool supply_literals(const SqlEffects& effects, bool only_executed, Role role);

  // Replies to the oldest request marked `changes_named`.
  void describe(const Message& description);
  void confirm();
  // The requests from number `failed` up to the front of the queue, `count` of them so marked, have
  // failed or been skipped.
  void undo(std::uint64_t failed, std::size_t count);

  // A Bind found its copy out of date. Which copy is not recorded, so all are replaced.
  void distrust_copies();
  // The server ran a DEALLOCATE of that name, and no other SQL has named a statement since the last
  // probe. `forget_deallocated` then does that probe's work, for a server that has gone.
  void note_deallocated(std::string_view name);
  void forget_deallocated();
  // The server ran DEALLOCATE ALL or DISCARD ALL.
  void forget_all();

  // The start of a probe, one row of pg_prepared_statements, and the probe's end.
  void begin_observing() { observed_.clear(); }
  void observe(std::string_view name, std::string_view sql, std::string_view types, bool from_sql);
  void reconcile();

 private:
  using Key = ServerStatements::Key;
  using Copy = ServerStatements::Copy;

  struct Added {  // to the client, with a copy
    std::string name;
    Key key;
  };
  struct Removed {  // from the client
    std::string name;
    std::shared_ptr<Statement> statement;
  };
  struct Copied {
    Key key;
  };
  struct Closed {
    std::string name;
  };
  struct Described {
    Key key;
    std::shared_ptr<Statement> statement;
    std::uint64_t parameters = 0;
  };
  struct Supplied {
    std::string name;
  };
  struct Offered {  // under a contested name, which is the client's if the server accepts it
    std::string name;
    std::shared_ptr<Statement> statement;
  };
  struct Change {
    std::uint64_t request;
    std::variant<Added, Removed, Copied, Closed, Described, Supplied, Offered> what;
  };
  struct Contest {
    std::string name;
    std::uint64_t request;  // the SQL runs only if this one does
    bool deallocated = false;
  };

  std::uint64_t first_change() const { return changes_.front().request; }
  template <typename What>
  void record(What what) {
    talk_.queue.back().changes_named = true;
    changes_.push_back({talk_.queue.sent() - 1, std::move(what)});
  }
  void revert(Change& change);

  Key key_of(const Statement& statement);
  Copy& make_copy(const std::shared_ptr<Statement>& statement, Role role);
  void make_room(const Key& key);
  void send_parse(Role role, std::string_view name, const Statement& statement);
  void close_on_server(std::string name, Role role);
  bool supply_literal(const std::string& name, bool real, Role role);
  void contest(const std::string& name);
  void end_contest(std::string_view name);
  bool may_be_left_by_code(std::string_view name) const;
  void forget_literal(std::string_view name);
  void add(std::string name, std::shared_ptr<Statement> statement);
  std::shared_ptr<Statement> remove(std::string_view name);

  Conversation& talk_;
  std::deque<Change> changes_;
  std::vector<Contest> contested_;
  std::vector<ServerStatements::Literal> observed_;
  std::uint64_t settings_seen_ = 0;  // `parse_settings_` is for settings with this hash
  std::uint64_t parse_settings_ = 0;
  bool missed_sweep_ = false;
};

}  // namespace cistern
