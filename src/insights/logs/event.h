#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

#include "insights/logs/timestamp.h"

namespace cistern::insights {

enum class Source : std::uint8_t { Postgres, Pooler };

enum class EventKind : std::uint8_t {
  // The stages of a login, in order. PostgreSQL 18 can log any subset of them.
  Received,
  Authenticated,
  Authorized,  // for a pooler, the attempt: it logs nothing more unless the login fails
  Ready,

  Disconnected,
  Refused,       // a failed login
  Fatal,         // any other FATAL: a failed login only if the session was still logging in
  Restarted,     // every session has ended, logged or not
  ServerOpened,  // a pooler connected to PostgreSQL
};

enum class Refusal : std::uint8_t {
  Password,
  HbaRule,
  Role,
  Database,
  TooMany,
  Unavailable,
  Other
};

// What one log entry says about a connection. The views last only as long as the sink's call, and
// are empty where the log does not say.
struct Event {
  EventKind kind = EventKind::Received;
  Source source = Source::Postgres;
  Refusal refusal = Refusal::Other;
  bool after_authorization = false;  // this refusal follows "connection authorized"
  std::optional<Timestamp> time;
  std::uint64_t session = 0;  // the same for all entries of a session, or 0 if unknown
  double duration_ms = 0;     // of the session when Disconnected, of the login when Ready
  std::string_view user;
  std::string_view database;
  std::string_view host;
  std::string_view application;
  std::string_view plan;
};

using EventSink = std::function<void(const Event&)>;
// Gets a whole message of auto_explain, from "duration:" on.
using PlanSink = std::function<void(std::string_view)>;

// What a line turned out to be.
enum class Reading : std::uint8_t {
  Event,       // the Event is filled in
  Other,       // an entry of the log, but not about a connection
  Plan,        // one of auto_explain, whose message is in the Event's `plan`
  Filler,      // no entry: blank, the rest of a message, or another program's
  Translated,  // written under an lc_messages that is not English
  Unreadable,
};

}  // namespace cistern::insights
