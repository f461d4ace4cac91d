#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "insights/logs/event.h"

namespace cistern::insights {

// Numbers the names of one kind. Past a limit, new names share one number, so that a client that
// invents names cannot make memory grow.
class NameTable {
 public:
  static constexpr std::uint32_t kUnknown = 0;

  std::uint32_t id(std::string_view name);
  const std::string& name(std::uint32_t id) const { return names_[id]; }

 private:
  std::deque<std::string> names_{"(unknown)", "(others)"};
  absl::flat_hash_map<std::string_view, std::uint32_t> ids_;
};

enum Trait : std::uint8_t { User, Database, Host, Application };
inline constexpr std::array<std::string_view, 4> kTraitNames = {"user", "database", "host",
                                                                "application"};

// Who is connecting: for each Trait, a number in its NameTable.
using Client = std::array<std::uint32_t, kTraitNames.size()>;

// Learns what happened to sessions, each thing once.
class SessionObserver {
 public:
  virtual ~SessionObserver() = default;

  // A login reached an early stage, in a log that has shown no later one so far.
  virtual void approached(const Event&, const Client&) {}
  virtual void opened(const Event&, const Client&) {}
  // What a pooler logged as an attempt at `time` came to nothing.
  virtual void retracted(const std::optional<Timestamp>& /*time*/, const Client&) {}
  virtual void closed(const Event&, const Client&, double /*duration_ms*/, bool /*seen_opening*/) {}
  // `was_open`: PostgreSQL had authorized it, and will log no disconnection.
  virtual void refused(const Event&, const Client&, bool /*was_open*/) {}
  virtual void restarted(const Event&) {}
};

// Joins the entries of each session, since no single one names its user, host and application.
// Counts never depend on the join, which a log without process ids only allows in part.
class SessionTracker {
 public:
  explicit SessionTracker(SessionObserver& observer) : observer_(observer) {}

  void add(const Event& event);

  const NameTable& names(Trait trait) const { return names_[trait]; }

 private:
  struct Session {
    Client client{};
    bool received = false;
    bool open = false;
    std::optional<Timestamp> opened;
    std::uint64_t serial = 0;
  };

  bool has_shared_id(const Event& event);
  void dispatch(const Event& event);
  void on_received(const Event& event);
  void on_authorized(const Event& event);
  void on_disconnected(const Event& event);
  void on_refused(const Event& event);

  Session& session_of(const Event& event);
  void identify(const Event& event, Client& client);
  void borrow_host(Client& client);

  SessionObserver& observer_;
  std::array<NameTable, kTraitNames.size()> names_;
  absl::flat_hash_map<std::uint64_t, Session> sessions_;
  absl::flat_hash_set<std::uint64_t> shared_ids_;
  Session nameless_;  // stands in when an event has no session
  std::uint64_t serial_ = 0;
  bool seen_authorized_ = false;
  bool seen_disconnected_ = false;

  // For logs without process ids: the hosts now logging in, and each user's latest application.
  std::vector<std::uint32_t> arriving_hosts_;
  absl::flat_hash_map<std::uint32_t, std::uint32_t> last_application_;
};

}  // namespace cistern::insights
