#pragma once

#include <memory>
#include <span>

#include "pooler/pool/group.h"

namespace cistern {

// Decides which of a pool's groups should have the next server. It has no lock or clock.
//
// Two rules do that. Groups take turns by the server time that each has had, over its weight. And
// since turns do not help while long work holds every server, a group of long work must leave a few
// free for groups of short work that have been active lately.
class FairShare {
 public:
  // Applications beyond these share a group of this name, until one has been idle for a while.
  static constexpr std::size_t kMostGroups = 32;
  static constexpr std::string_view kOthers = "(other)";

  explicit FairShare(int workers) : workers_(workers) {}

  // A group stays where it is for as long as this object lasts, though it may become another's.
  std::span<const std::unique_ptr<Group>> groups() const { return groups_; }
  // The servers that all groups have.
  int lent() const { return lent_; }

  // Finds or forms the group, and notes that it asks for a server.
  Group& join(const GroupSpec& spec, Time now);
  void lend(Loan& loan, Group& group, int requests, Time now);
  // Ends the loan, if there is one.
  void settle(Loan& loan, Time now);
  // Brings the group's server time up to date.
  void count(Group& group, Time now) const;

  // Whether the group may have one of `free` servers that nobody else has.
  bool may_borrow(const Group& group, int free, Time now) const;
  // The waiting group with the lowest goes next.
  Seconds rank(Group& group, Time now) const;
  // Whether the groups of this one's class have more than its max_servers between them.
  bool is_over_limit(const Group& group) const;

 private:
  Group& find(const GroupSpec& spec, Time now);
  Group* vacancy(bool may_add, Time now);

  const int workers_;
  std::vector<std::unique_ptr<Group>> groups_;
  Seconds front_{};  // the highest service of a group at a moment when it was served
  int lent_ = 0;
};

}  // namespace cistern
