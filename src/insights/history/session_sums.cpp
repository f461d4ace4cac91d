#include "insights/history/session_sums.h"

#include <algorithm>
#include <set>

namespace cistern::insights {

void SessionSums::add(std::int64_t time, const Frame& frame) {
  if (frame.blocking.empty() && frame.culprits.empty()) return;
  Frame part{.blocking = selected(frame.blocking)};
  for (const StoredSession& each : frame.culprits) {
    const bool blocks_selected =
        each.blame == Blame::Blocking &&
        std::ranges::count(part.blocking, each.pid, &StoredSession::pid) > 0;
    if (blocks_selected || selection_.admits(each.names)) part.culprits.push_back(each);
  }
  Moment& worst = steps_[axis_.index(time)];
  if (const std::int64_t victims = count_victims(part.blocking); victims > worst.victims) {
    worst = {victims, part.blocking.front().seen};
  }
  sum_.append(part);
}

std::vector<StoredSession> SessionSums::selected(const std::vector<StoredSession>& blocking) {
  if (selection_.is_everything()) return blocking;
  std::set<std::int64_t> pids;
  for (const StoredSession& each : blocking) {
    if (selection_.admits(each.names)) pids.insert(each.pid);
  }
  for (std::size_t known = 0; std::exchange(known, pids.size()) < pids.size();) {
    for (const StoredSession& each : blocking) {
      for (const std::int64_t blocker : each.blocked_by) {
        if (pids.contains(blocker) || pids.contains(each.pid)) pids.insert({blocker, each.pid});
      }
    }
  }
  std::vector<StoredSession> kept = blocking;
  std::erase_if(kept, [&](const StoredSession& each) { return !pids.contains(each.pid); });
  return kept;
}

void SessionSums::fill(Overview& view) {
  sum_.compact();
  const auto text = [&](NameId id) { return names_.text(id); };
  for (const StoredSession& each : sum_.blocking) view.blocking.push_back(each.renamed(text));
  for (const StoredSession& each : sum_.culprits) view.culprits.push_back(each.renamed(text));
  for (const Moment& moment : steps_) view.worst_moments.push_back(moment.time);
}

}  // namespace cistern::insights
