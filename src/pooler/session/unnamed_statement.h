#pragma once

#include "pooler/session/conversation.h"

namespace cistern {

// Keeps the unnamed statement the client's own, on whichever server it is bound.
class UnnamedStatement {
 public:
  explicit UnnamedStatement(Conversation& talk) : talk_(talk) {}

  // The server's unnamed statement may not be the client's any more.
  void displace() { in_place_ = parsed_here_ = false; }
  // The requests from number `failed` up to the front of the queue have failed or been skipped.
  void undo(std::uint64_t failed) {
    if (placed_by_ >= failed && placed_by_ < talk_.queue.answered()) in_place_ = false;
  }
  void begin_link();

  // The request just queued replaces the unnamed statement: with these fields of a Parse and their
  // effects, or with nothing.
  void replace(std::string_view fields, SqlEffects& effects);
  void remove();
  // The Parse of a statement that is too long to keep has passed.
  void set_effects(SqlEffects effects) { effects_ = std::move(effects); }

  // Whether a Bind or Describe must wait for replies that decide what the statement is.
  bool must_wait() const;
  // Whether it has any, or may have once the server has answered.
  bool may_exist() const { return !unsettled_.empty() || !talk_.client->unnamed.empty(); }
  // These need `!must_wait()`.
  const SqlEffects& effects();
  std::string_view fields() const;  // of its Parse; empty if it has none or is too long to keep
  void put_in_place();

  // The outcome of the oldest request marked `changes_unnamed`.
  enum class Outcome : std::uint8_t { Done, Failed, Skipped };
  void settle(Outcome outcome);

 private:
  void note(std::string_view fields);

  Conversation& talk_;
  Buffer unsettled_;  // for each such request, a length and the fields
  SqlEffects effects_;
  std::uint64_t placed_by_ = 0;  // a request's number
  bool in_place_ = false;        // once all that has been sent has run
  bool parsed_here_ = false;  // the server has the settled statement, from the client's own Parse
};

}  // namespace cistern
