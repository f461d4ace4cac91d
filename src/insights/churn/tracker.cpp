#include "insights/churn/tracker.h"

#include <cmath>

namespace cistern::insights {
namespace {

constexpr std::size_t kMostNames = 20'000;
constexpr std::size_t kLongestName = 255;
constexpr std::size_t kMostSessions = 50'000;
constexpr std::size_t kMostArrivingHosts = 256;
constexpr std::uint64_t kSessionsBeforePidReuse = 64;

}  // namespace

std::uint32_t NameTable::id(std::string_view name) {
  if (name.empty()) return kUnknown;
  name = name.substr(0, kLongestName);
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  if (names_.size() >= kMostNames) return 1;
  const auto id = static_cast<std::uint32_t>(names_.size());
  return ids_[names_.emplace_back(name)] = id;
}

void SessionTracker::add(const Event& event) {
  if (!has_shared_id(event)) {
    dispatch(event);
    return;
  }
  Event nameless = event;
  nameless.session = 0;
  dispatch(nameless);
}

// What passes for a process id may be a port, a piece of an IPv6 address, or the postmaster's id in
// the journal. That shows when a session arrives or leaves under the id of one that is logging in.
bool SessionTracker::has_shared_id(const Event& event) {
  if (event.source != Source::Postgres) return false;
  if (!shared_ids_.empty() && shared_ids_.contains(event.session)) return true;
  const bool leaves = event.kind == EventKind::Disconnected && seen_authorized_;
  if (event.kind != EventKind::Received && !leaves) return false;
  const auto found = sessions_.find(event.session);
  if (found == sessions_.end()) return false;
  const Session& other = found->second;
  if (other.open || serial_ - other.serial >= kSessionsBeforePidReuse) return false;
  sessions_.erase(found);
  if (shared_ids_.size() >= kMostSessions) shared_ids_.clear();
  shared_ids_.insert(event.session);
  return true;
}

void SessionTracker::dispatch(const Event& event) {
  switch (event.kind) {
    case EventKind::Received: on_received(event); break;
    case EventKind::Authenticated:
      if (!seen_authorized_) {
        Session& session = session_of(event);
        identify(event, session.client);
        observer_.approached(event, session.client);
      }
      break;
    case EventKind::Ready:
      // It stands for the login only where the log leaves out "connection authorized".
      if (!seen_authorized_) on_authorized(event);
      break;
    case EventKind::Authorized:
      seen_authorized_ = true;
      on_authorized(event);
      break;
    case EventKind::Disconnected: on_disconnected(event); break;
    case EventKind::Refused:
    case EventKind::Fatal: on_refused(event); break;
    case EventKind::Restarted:
      sessions_.clear();
      observer_.restarted(event);
      break;
    case EventKind::ServerOpened: break;
  }
}

void SessionTracker::on_received(const Event& event) {
  Session& session = session_of(event);
  session = {.received = true, .serial = serial_};
  session.client[Host] = names_[Host].id(event.host);
  if (arriving_hosts_.size() == kMostArrivingHosts) arriving_hosts_.clear();
  arriving_hosts_.push_back(session.client[Host]);
  if (!seen_authorized_) observer_.approached(event, session.client);
}

void SessionTracker::on_authorized(const Event& event) {
  Session& session = session_of(event);
  if (session.open) {
    // A session is authorized once. A second such line was raised by a statement of its own.
    if (session.received && event.kind == EventKind::Authorized) return;
    // PgBouncer logs no closing for a client that leaves to ask its user for a password.
    if (event.source == Source::Pooler && seen_disconnected_) {
      observer_.retracted(session.opened, session.client);
    }
    session = {.serial = serial_};
  }
  identify(event, session.client);
  borrow_host(session.client);
  session.open = true;
  session.opened = event.time;
  if (event.session == 0) last_application_[session.client[User]] = session.client[Application];
  observer_.opened(event, session.client);
}

void SessionTracker::on_disconnected(const Event& event) {
  seen_disconnected_ = true;
  Session session;
  if (const auto found = sessions_.find(event.session); found != sessions_.end()) {
    session = found->second;
    sessions_.erase(found);
  }
  identify(event, session.client);
  if (event.session == 0 && event.application.empty()) {
    session.client[Application] = last_application_[session.client[User]];
  }
  // A pooler gives the age in whole seconds, so its own two lines tell it better.
  double duration_ms = event.duration_ms;
  if (event.source == Source::Pooler && session.opened && event.time) {
    const auto between = static_cast<double>(event.time->ms - session.opened->ms);
    if (between >= 0 && std::abs(between - duration_ms) < 2000) duration_ms = between;
  }
  observer_.closed(event, session.client, duration_ms, session.open);
}

void SessionTracker::on_refused(const Event& event) {
  const auto found = sessions_.find(event.session);
  const bool known = found != sessions_.end();
  Session session = known ? found->second : Session{};
  // Without "connection authorized" in the log, a session never shows that its login is over.
  if (event.kind == EventKind::Fatal && (!known || session.open || !seen_authorized_)) return;
  if (known) sessions_.erase(found);

  bool was_open = event.after_authorization && (known ? session.open : seen_authorized_);
  if (event.source == Source::Pooler && session.open) {
    observer_.retracted(session.opened, session.client);
    was_open = false;
  } else if (session.open && !was_open) {
    session = {};  // an earlier session with the same pid
  }
  identify(event, session.client);
  if (!was_open) borrow_host(session.client);
  observer_.refused(event, session.client, was_open);
}

SessionTracker::Session& SessionTracker::session_of(const Event& event) {
  if (event.session == 0) return nameless_ = {};
  // Where disconnections are not logged nothing else ends a session, so the oldest are forgotten.
  if (sessions_.size() >= kMostSessions) {
    const std::uint64_t oldest_kept = serial_ - kMostSessions / 2;
    absl::erase_if(sessions_, [&](const auto& entry) { return entry.second.serial < oldest_kept; });
  }
  const auto [entry, added] = sessions_.try_emplace(event.session);
  if (added) entry->second.serial = ++serial_;
  return entry->second;
}

void SessionTracker::identify(const Event& event, Client& client) {
  const std::array given = {event.user, event.database, event.host, event.application};
  for (std::size_t trait = 0; trait < client.size(); ++trait) {
    if (client[trait] == NameTable::kUnknown) client[trait] = names_[trait].id(given[trait]);
  }
}

void SessionTracker::borrow_host(Client& client) {
  if (arriving_hosts_.empty()) return;
  if (client[Host] == NameTable::kUnknown) client[Host] = arriving_hosts_.back();
  arriving_hosts_.pop_back();
}

}  // namespace cistern::insights
