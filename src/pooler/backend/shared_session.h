#pragma once

#include "pooler/session/link.h"
#include "pooler/session/short_read.h"

namespace cistern {

// A client's read that is safe to share, and why.
struct Sharable {
  const ClientSession& client;
  const ShortRead& read;
  ReadKind kind;
  const Mentions& mentions;
  const Knowledge& knowledge;
};

// What the members of a batch must have in common.
struct SharingTerms {
  // Fills this for one of the client's reads.
  void assign(const ClientSession& client, ReadKind kind);
  std::uint64_t hash() const { return settings.hash() ^ reported.hash() ^ (isolates ? 1 : 0); }
  bool operator==(const SharingTerms&) const = default;

  // As in the client's session, without what the read cannot see.
  Parameters settings;
  Parameters reported;
  bool isolates = false;  // each read is undone before the next
};

// The one client that a batch is to its server. It has the members' settings and statements, and
// makes their requests.
//
// The catalog can be a moment old, so the server first confirms what it said of those. In case that
// changes the next instant, the session is read-only, and code runs after a savepoint, to which the
// server returns before the next member's turn.
class SharedSession {
 public:
  void open(const SharingTerms& terms, const Sharable& first, const SessionRules& rules);
  const SharingTerms& terms() const { return terms_; }
  void add(const Sharable& member);
  // The fewest members that repay the check of the catalog.
  std::size_t fewest_members() const { return fewest_members_; }
  // No more members follow.
  void seal();
  void clear();

  // These need a sealed session.
  ClientSession& client() { return session_; }
  const SessionRules& rules() const { return rules_; }
  const SharedReads& reads() const { return reads_; }
  // Whether the server can keep its members apart, and has no news for them, such as a reloaded
  // default. Each client must hear that on a link of its own.
  bool can_isolate_on(const ServerSession& server) const;
  bool would_hear_news(const ServerSession& server) const;
  // Sends as many of the requests as the link will take now.
  void send(Link& link, Time now);
  bool has_sent_all() const { return requests_.empty(); }

 private:
  void add_names(const Sharable& member);
  void add_named(const ShortRead& read);
  std::string_view name_for(const std::shared_ptr<Statement>& statement);
  void add_own(std::string_view sql);

  SharingTerms terms_;
  ClientSession session_;
  SessionRules rules_;
  SharedReads reads_;
  Buffer requests_;
  std::size_t fewest_members_ = 0;
  bool mixed_ = false;  // its members differ in settings that their reads cannot see
};

}  // namespace cistern
