#pragma once

#include "pooler/session/reply_router.h"
#include "pooler/session/request_check.h"
#include "pooler/session/sql_sender.h"
#include "pooler/sql/long_sql.h"

namespace cistern {

// The client's half of a link: sends each request on, after whatever it needs on this server.
// SQL is read whole, up to max_session_state; everything else is streamed, whatever its size.
class RequestRelay {
 public:
  RequestRelay(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed,
               EffectResolver& resolver, StateTracker& state, HeadStart& head_start,
               ReplyRouter& router)
      : talk_(talk),
        named_(named),
        unnamed_(unnamed),
        resolver_(resolver),
        state_(state),
        head_start_(head_start),
        router_(router),
        sender_(talk, resolver, state, router) {}

  void begin_link();

  // Why `relay` left bytes unused.
  enum class Stop : std::uint8_t {
    NeedsBytes,
    NeedsReplies,  // give them again after the server has said more
    NeedsOtherServer,
    Terminate,  // the next message is the client's goodbye
  };
  // Returns how many bytes it used. See Link::from_client.
  std::size_t relay(std::string_view bytes, SqlEffects* first_scan);
  Stop stop() const { return stop_; }

  // Bytes still to come of a request that the server has been sent part of.
  std::size_t streaming() const { return streaming_; }
  // Whether a prelude is running that must not fail, as its client cannot go to another server.
  bool restores_in_place() const {
    return talk_.queue.answered() < prelude_end_ && !state_.movable();
  }
  // After Setback::Retry, the requests that it took and that never ran.
  std::string_view unanswered() const { return unanswered_.view(); }

 private:
  // Each returns whether it took the message, as far as that has arrived.
  bool dispatch(const Message& message);
  bool begin_observed(const Message& message, StatementObserver& observer);
  bool begin_request(const Message& message);
  bool fail_on_server(const Message& message);
  bool on_query(const Message& message);
  bool on_parse(const Message& message);
  bool on_bind(const Message& message);
  bool on_describe(const Message& message);
  bool on_close(const Message& message);
  bool on_execute(const Message& message);
  bool on_sync(const Message& message);
  bool pass(const Message& message, Request request);
  bool on_function_call(const Message& message);
  bool pass_untracked(const Message& message, Request request);
  bool pass_long(const Message& message, Request request);
  void scan(std::string_view sql);
  void scan_long(std::string_view bytes);

  bool stop_for(Stop reason);
  bool malformed(const Message& message);
  bool before_transaction() const;
  bool open(const SqlEffects& effects, bool simple, std::string_view query = {});
  bool open_without_sql(bool simple);
  bool ready_server(const SqlEffects& effects, bool simple, std::string_view query);
  bool take_head_start(const SqlEffects& effects, std::string_view query);
  bool await_name(std::string_view name);
  bool await_probe();
  bool await_capture(const SqlEffects& effects);
  bool await_prelude();
  bool pass_resetting(const Message& message, Request request);
  bool pass_untranslated_bind(const Message& message);
  bool split_query(std::string_view sql);
  std::optional<std::string_view> server_name(std::string_view name);
  struct Target {
    const SqlEffects& scanned;
    std::string_view fields;  // of its Parse
    std::string_view types;
  };
  Target target_of(std::string_view name);
  const SqlEffects* resolve(const EffectResolver::Request& request);
  void send(const Message& message, std::size_t from = 0);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;
  EffectResolver& resolver_;
  StateTracker& state_;
  HeadStart& head_start_;
  ReplyRouter& router_;
  SqlSender sender_;

  SqlEffects* first_scan_ = nullptr;  // if the message in hand has been scanned already
  std::string_view following_;        // what has arrived after it
  SqlEffects scanned_;                // of the text in hand
  std::optional<LongSql> long_sql_;   // that is streaming
  // What named statements reset, where only that is followed.
  absl::flat_hash_map<std::string, SqlEffects> resetting_;
  Request long_request_ = Request::Query;
  Buffer unanswered_;     // what has been sent behind a prelude that may yet fail
  bool can_keep_ = true;  // the message in hand could be added to that

  std::size_t streaming_ = 0;
  std::uint64_t prelude_end_ = 0;  // requests' numbers, plus one
  std::uint64_t reset_end_ = 0;
  std::uint64_t closes_end_ = UINT64_MAX;  // of the Closes that come before a transaction
  bool resets_session_ = false;            // the portal just bound does
  bool literals_supplied_ = false;         // for the Bind that is waiting
  Stop stop_ = Stop::NeedsBytes;
};

}  // namespace cistern
