#pragma once

#include "pooler/session/named_statements.h"
#include "pooler/session/probe_sql.h"
#include "pooler/session/unnamed_statement.h"

namespace cistern {

// What a probe found, but for statements.
struct ProbeResult {
  void add(const ProbeRow& row);

  Parameters settings;
  std::vector<std::string> privileged;  // the names of those that the login could not make again
  std::vector<std::string> channels;
  std::vector<std::string> temp_objects;  // see ProbeRow::Kind::TempObject
  std::size_t advisory_locks = 0;
  std::size_t held_cursors = 0;
  bool has_link = false;
  bool hides_links = false;
};

// Asks a server what its session holds. Between transactions that is a transaction of its own, at a
// level that never waits to begin.
class Probe {
 public:
  Probe(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed)
      : talk_(talk), named_(named), unnamed_(unnamed) {}

  // Needs an empty queue. Asks for what `flags` may have changed and for those settings, and then
  // runs `more`, if it is not empty.
  void send(effect::Flags flags, AskedSettings settings, std::string more);
  bool running() const { return running_; }
  effect::Flags asked() const { return asked_; }

  void on_row(std::string_view body);
  void on_notice(std::string_view text) {
    findings_.has_link |= text == kLinkNotice;
    findings_.hides_links |= text == kHiddenLinkNotice;
  }
  void on_error(std::string_view code, std::string_view message);
  // Call when the queue has emptied. Returns whether the probe is over, or else has sent more.
  bool on_answered();

  bool ran_more() const { return !more_.empty(); }
  bool failed() const { return failure_ != Failure::None; }
  ProbeResult& findings() { return findings_; }

 private:
  enum class Failure : std::uint8_t { None, Privilege, TempPrivilege, Other };

  void ask();
  void show_settings();
  void on_shown_row(std::string_view body);

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;

  effect::Flags asked_ = 0;
  AskedSettings settings_;
  std::string more_;
  ProbeResult findings_;
  Failure failure_ = Failure::None;
  bool running_ = false;
  bool between_transactions_ = false;
  // Where settings are read by SHOW: the number of its first Query, and what each later one asks.
  std::optional<std::uint64_t> first_shown_;
  std::vector<std::string> shown_;
};

}  // namespace cistern
