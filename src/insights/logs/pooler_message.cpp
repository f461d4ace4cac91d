#include "insights/logs/pooler_message.h"

#include <algorithm>

#include "insights/logs/scan.h"

namespace cistern::insights {
namespace {

// The spellings with a capital are those of PgBouncer 1.8 and before.
std::optional<Refusal> pooler_refusal(std::string_view reason) {
  static constexpr std::pair<std::string_view, Refusal> kReasons[] = {
      {"authentication failed", Refusal::Password},
      {"auth failed", Refusal::Password},
      {"Auth failed", Refusal::Password},
      {"login rejected", Refusal::HbaRule},
      {"SSL required", Refusal::HbaRule},
      {"no such user", Refusal::Role},
      {"No such user", Refusal::Role},
      {"No such database", Refusal::Database},
      {"no such database", Refusal::Database},
      {"does not allow connections", Refusal::Database},
      {"\" is disabled", Refusal::Database},
      {"no more connections allowed", Refusal::TooMany},
      {"connections exceeded", Refusal::TooMany},
      {"client_login_timeout", Refusal::Other},
      {"unsupported startup parameter", Refusal::Other},
      {"Unsupported startup parameter", Refusal::Other},
      {"No username supplied", Refusal::Other},
      {"no username supplied", Refusal::Other}};
  // Elsewhere in a reason, these words are about a statement of a client that has logged in.
  if (reason.starts_with("not allowed")) return Refusal::Role;
  for (const auto& [text, refusal] : kReasons) {
    if (reason.contains(text)) return refusal;
  }
  return std::nullopt;
}

// Takes "db/user@host:port ". The names may hold anything, so the address anchors the search.
bool take_peer(std::string_view& text, Event& event) {
  for (std::size_t at = text.find('@'); at != kNowhere; at = text.find('@', at + 1)) {
    std::string_view rest = text.substr(at + 1);
    const std::string_view address = take_until(rest, " ");
    const std::size_t colon = address.rfind(':');
    if (colon == kNowhere || address.contains('@') || !is_digit(address.back())) continue;
    std::string_view names = text.substr(0, at);
    event.database = take_until(names, "/");
    event.user = names;
    event.host = address.substr(0, colon);
    if (event.host.starts_with("unix")) {
      event.host = "[local]";
    } else if (take(event.host, "[") && event.host.ends_with(']')) {
      event.host.remove_suffix(1);
    }
    text = rest;
    return true;
  }
  return false;
}

// What to make of a message that matched nothing: it may be one of `starts`, cut short.
Reading other_unless_cut(std::string_view message, std::initializer_list<std::string_view> starts) {
  const auto is_cut = [&](std::string_view start) { return start.starts_with(message); };
  return std::ranges::any_of(starts, is_cut) ? Reading::Unreadable : Reading::Other;
}

}  // namespace

bool PoolerMessageReader::names_socket(std::string_view message) {
  return message.size() > 4 && message[1] == '-' && (message[0] == 'C' || message[0] == 'S');
}

Reading PoolerMessageReader::read(std::string_view message, Event& event) {
  event.source = Source::Pooler;
  if (take(message, "process up: ")) {
    event.kind = EventKind::Restarted;
    return Reading::Event;
  }
  if (!names_socket(message)) return other_unless_cut(message, {"C-0x"});
  const bool client = message[0] == 'C';
  message.remove_prefix(2);
  take(message, "0x");
  event.session = (event.session << 48) ^ take_hex(message);
  if (!take(message, ": ") || !take_peer(message, event)) return Reading::Unreadable;

  if (!client) {
    event.kind = EventKind::ServerOpened;
    return take(message, "new connection to server") ? Reading::Event : Reading::Other;
  }
  if (take(message, "login attempt: db=")) {
    event.kind = EventKind::Authorized;
    event.database = take_until(message, " user=");
    event.user = message.substr(0, message.rfind(" tls="));
    return event.user.empty() ? Reading::Unreadable : Reading::Event;
  }
  if (event.database == "(nodb)") event.database = {};
  if (event.user == "(nouser)") event.user = {};
  if (take(message, "closing because: ")) return read_closing(message, event);
  if (take(message, "pooler error: ") || take(message, "Pooler Error: ")) {
    return read_error(message, event);
  }
  return other_unless_cut(message, {"login attempt: db=", "closing because: "});
}

Reading PoolerMessageReader::read_closing(std::string_view reason, Event& event) {
  const std::size_t age_at = reason.rfind(" (age=");
  if (age_at == kNowhere) return Reading::Unreadable;
  std::string_view age = reason.substr(age_at + 6);
  event.duration_ms = static_cast<double>(take_number(age)) * 1000;
  if (!reason.starts_with("client close request")) {
    if (const auto refusal = pooler_refusal(reason)) {
      if (is_second_mention(event.session, Mention::Closing)) return Reading::Other;
      event.kind = EventKind::Refused;
      event.refusal = *refusal;
      return Reading::Event;
    }
  }
  // Cancel requests and port checks close without ever naming a user.
  event.kind = EventKind::Disconnected;
  return event.user.empty() ? Reading::Other : Reading::Event;
}

Reading PoolerMessageReader::read_error(std::string_view reason, Event& event) {
  const auto refusal = pooler_refusal(reason);
  if (!refusal || is_second_mention(event.session, Mention::Error)) return Reading::Other;
  event.kind = EventKind::Refused;
  event.refusal = *refusal;
  return Reading::Event;
}

bool PoolerMessageReader::is_second_mention(std::uint64_t session, Mention mention) {
  const Mention other = mention == Mention::Closing ? Mention::Error : Mention::Closing;
  auto* const first = std::ranges::find(refused_, std::pair(session, other));
  if (first != refused_.end()) {
    *first = {};
    return true;
  }
  refused_[next_refused_++ % refused_.size()] = {session, mention};
  return false;
}

}  // namespace cistern::insights
