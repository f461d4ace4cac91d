#include "insights/logs/postgres_message.h"

#include <algorithm>

#include "insights/logs/scan.h"
#include "insights/logs/severity.h"

namespace cistern::insights {
namespace {

struct RefusalText {
  std::string_view start;
  std::string_view later;
  Refusal refusal;
  bool after_authorization = false;
};

// The FATAL messages that only a login can get.
constexpr RefusalText kRefusalTexts[] = {
    {"no pg_hba.conf entry", "", Refusal::HbaRule},
    {"pg_hba.conf rejects", "", Refusal::HbaRule},
    {"role \"", "\" does not exist", Refusal::Role, true},
    {"role \"", "\" is not permitted to log in", Refusal::Role, true},
    {"database \"", "\" does not exist", Refusal::Database, true},
    {"database \"", "\" is not currently accepting", Refusal::Database, true},
    {"cannot connect to invalid database", "", Refusal::Database, true},
    {"permission denied for database", "", Refusal::Database, true},
    {"sorry, too many clients", "", Refusal::TooMany},
    {"remaining connection slots", "", Refusal::TooMany, true},
    {"too many connections for", "", Refusal::TooMany, true},
    {"number of requested standby connections exceeds", "", Refusal::TooMany},
    {"the database system is ", "", Refusal::Unavailable},
    {"connection requires a valid client certificate", "", Refusal::Password},
    {"canceling authentication due to timeout", "", Refusal::Other},
    {"no PostgreSQL user name", "", Refusal::Other},
    {"unsupported frontend protocol", "", Refusal::Other},
    {"unrecognized configuration parameter", "", Refusal::Other, true},
    {"invalid value for parameter", "", Refusal::Other, true},
    {"invalid command-line argument for server process", "", Refusal::Other, true},
    {"parameter \"", "\" cannot be changed", Refusal::Other, true},
    {"", "is outside the valid range for parameter", Refusal::Other, true},
    {"permission denied to set ", "", Refusal::Other, true},
    {"permission denied to start WAL sender", "", Refusal::Role, true},
    {"must be superuser or replication role", "", Refusal::Role, true},
    {"", "authentication failed for user", Refusal::Password},
};

// How the connection messages start in the translations that use Latin letters.
constexpr std::string_view kTranslatedStarts[] = {"Verbindung", "conex",       "desconex",
                                                  "connexion",  "connessione", "disconnessione",
                                                  "anslut",     "nedkoppling"};

bool looks_translated(std::string_view message) {
  return std::ranges::any_of(message.substr(0, 2), is_high) ||
         std::ranges::any_of(kTranslatedStarts,
                             [&](std::string_view start) { return message.starts_with(start); });
}

bool is_cut_connection_message(std::string_view message) {
  static constexpr std::string_view kStarts[] = {
      "connection received: host=",    "connection authenticated: ",
      "connection authorized: user=",  "connection ready: setup total=",
      "disconnection: session time: ", "replication connection authorized: user="};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return start.starts_with(message); });
}

// log_error_verbosity = verbose puts it first, as in "3D000: ". Every SQLSTATE holds a digit.
bool take_sqlstate(std::string_view& message) {
  if (message.size() < 7 || message[5] != ':' || message[6] != ' ') return false;
  const std::string_view code = message.substr(0, 5);
  if (std::ranges::none_of(code, is_digit) ||
      !std::ranges::all_of(code, [](char c) { return is_digit(c) || is_upper(c); })) {
    return false;
  }
  message.remove_prefix(7);
  return true;
}

// Some builds start each message with where it was raised, as in "[postinit.c:300]  ".
void take_source_tag(std::string_view& message) {
  std::string_view rest = message;
  if (!take(rest, "[")) return;
  const auto file = take_while(rest, [](char c) { return in_host_name(c) || c == '/'; });
  if (file.contains('.') && take(rest, ":") && take_number(rest) > 0 && take(rest, "]")) {
    take_while(rest, [](char c) { return c == ' '; });
    message = rest;
  }
}

std::string_view quoted_after(std::string_view message, std::string_view label) {
  take_until(message, label);
  return take_until(message, "\"");
}

Reading read_fatal(std::string_view message, Event& event) {
  const auto* text = std::ranges::find_if(kRefusalTexts, [&](const RefusalText& candidate) {
    return message.starts_with(candidate.start) && message.contains(candidate.later);
  });
  if (text == std::end(kRefusalTexts)) {
    event.kind = EventKind::Fatal;
    return looks_translated(message) ? Reading::Translated : Reading::Event;
  }
  event.kind = EventKind::Refused;
  event.refusal = text->refusal;
  event.after_authorization = text->after_authorization;
  const auto fill = [&](std::string_view& field, std::string_view label) {
    if (const auto value = quoted_after(message, label); !value.empty()) field = value;
  };
  fill(event.user, "user \"");
  fill(event.user, "role \"");
  fill(event.database, "database \"");
  fill(event.host, "host \"");
  return Reading::Event;
}

// "U database=D application_name=A SSL enabled (...) GSS (...)". Replication has no database.
Reading read_authorized(std::string_view text, bool replication, Event& event) {
  if (text.ends_with(')')) {
    text = text.substr(0, text.rfind(" GSS ("));
    text = text.substr(0, text.rfind(" SSL enabled ("));
  }
  const std::string_view names = take_until(text, " application_name=");
  if (!text.empty()) event.application = text;
  text = names;
  event.user = take_until(text, " database=");
  if (text.empty() && !replication) return Reading::Unreadable;
  event.database = text.empty() ? "(replication)" : text;
  event.kind = EventKind::Authorized;
  return Reading::Event;
}

// "0:00:01.234 user=U database=D host=H port=P"
Reading read_disconnection(std::string_view text, Event& event) {
  const std::int64_t hours = take_number(text);
  const std::int64_t minutes = take(text, ":") ? take_number(text) : -1;
  const std::int64_t seconds = take(text, ":") ? take_number(text) : -1;
  const std::int64_t ms = take(text, ".") ? take_number(text) : -1;
  if (minutes < 0 || seconds < 0 || ms < 0 || !take(text, " user=")) return Reading::Unreadable;
  if (hours > 1'000'000 || minutes > 59 || seconds > 59 || ms > 999) return Reading::Unreadable;
  event.duration_ms = static_cast<double>(((hours * 60 + minutes) * 60 + seconds) * 1000 + ms);
  event.user = take_until(text, " database=");
  event.database = take_until(text, " host=");
  if (event.database.empty()) event.database = "(replication)";
  event.host = take_until(text, " ");
  event.kind = EventKind::Disconnected;
  return event.host.empty() ? Reading::Unreadable : Reading::Event;
}

Reading read_login_stage(std::string_view text, Event& event) {
  if (take(text, "authorized: user=")) return read_authorized(text, false, event);
  if (take(text, "received: host=")) {
    event.kind = EventKind::Received;
    event.host = take_until(text, " ");
  } else if (take(text, "authenticated: ")) {
    event.kind = EventKind::Authenticated;
    if (take(text, "identity=\"") || take(text, "user=\"")) event.user = take_until(text, "\"");
  } else if (take(text, "ready: setup total=")) {
    event.kind = EventKind::Ready;
    event.duration_ms = static_cast<double>(take_number(text));
    if (take(text, ".")) event.duration_ms += static_cast<double>(take_number(text)) / 1000;
  } else {
    return Reading::Other;
  }
  return Reading::Event;
}

}  // namespace

[[gnu::flatten]] Reading read_postgres_message(std::string_view severity, std::string_view message,
                                               Event& event) {
  take_source_tag(message);
  if (take_sqlstate(message)) take_source_tag(message);
  if (severity == "FATAL") return read_fatal(message, event);
  if (severity != "LOG") {
    const bool english = severity == trailing_severity(severity) || severity.starts_with("DEBUG");
    return english ? Reading::Other : Reading::Translated;
  }
  if (std::string_view stage = message; take(stage, "connection ")) {
    const Reading reading = read_login_stage(stage, event);
    if (reading != Reading::Other) return reading;
  }
  if (take(message, "disconnection: session time: ")) return read_disconnection(message, event);
  if (take(message, "statement: ")) return Reading::Other;
  if (std::string_view rest = message; take(rest, "duration: ")) {
    take_while(rest, [](char c) { return is_digit(c) || c == '.'; });
    if (!take(rest, " ms  plan:")) return Reading::Other;
    event.plan = message;
    return Reading::Plan;
  }
  if (take(message, "replication connection authorized: user=")) {
    return read_authorized(message, true, event);
  }
  if (take(message, "starting PostgreSQL ") || take(message, "all server processes terminated") ||
      take(message, "database system is shut down")) {
    event.kind = EventKind::Restarted;
    return Reading::Event;
  }
  if (!message.empty() && is_cut_connection_message(message)) return Reading::Unreadable;
  return looks_translated(message) ? Reading::Translated : Reading::Other;
}

}  // namespace cistern::insights
