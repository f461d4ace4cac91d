#include "pooler/control/room_queue.h"

#include <map>

namespace cistern {

void RoomQueue::wait(std::uint64_t pool, const Quota* quota, int size) {
  const auto before = places_.find(pool);
  const Rank rank{size, before != places_.end() ? before->second.rank.turn : ++last_turn_, pool};
  leave(pool);
  places_[pool] = {quota, rank};
  lines_[quota].insert(rank);
}

void RoomQueue::resize(std::uint64_t pool, int size) {
  if (const auto place = places_.find(pool); place != places_.end())
    wait(pool, place->second.quota, size);
}

bool RoomQueue::leave(std::uint64_t pool) {
  const auto place = places_.find(pool);
  if (place == places_.end()) return false;
  const auto line = lines_.find(place->second.quota);
  line->second.erase(place->second.rank);
  if (line->second.empty()) lines_.erase(line);
  places_.erase(place);
  return true;
}

bool RoomQueue::is_behind(std::uint64_t pool, const Quota* quota) const {
  const auto place = places_.find(pool);
  return place != places_.end() && place->second.quota == quota &&
         lines_.at(quota).begin()->pool != pool;
}

std::vector<const Quota*> RoomQueue::quotas() const {
  std::vector<const Quota*> quotas;
  quotas.reserve(lines_.size());
  for (const auto& [quota, line] : lines_) quotas.push_back(quota);
  return quotas;
}

void RoomQueue::offer(const std::vector<const Quota*>& quotas,
                      const std::function<void(std::uint64_t)>& serve) {
  std::map<Rank, const Quota*> heads;
  const auto add_head = [&](const Quota* quota) {
    if (const auto line = lines_.find(quota); line != lines_.end())
      heads.emplace(*line->second.begin(), quota);
  };
  for (const Quota* quota : quotas) add_head(quota);
  while (!heads.empty()) {
    const auto head = heads.extract(heads.begin());
    serve(head.key().pool);
    const auto place = places_.find(head.key().pool);
    if (place == places_.end() || place->second.quota != head.mapped()) add_head(head.mapped());
  }
}

}  // namespace cistern
