#include "pooler/notify/audience.h"

#include "pooler/notify/subscription.h"

namespace cistern {
namespace {

// What a send, and adding to a queue, are worth in bytes copied.
constexpr std::size_t kSendWork = 4 << 10;
constexpr std::size_t kQueueWork = 64;

}  // namespace

void AudienceSchedule::add(std::shared_ptr<Audience> audience) {
  busy_.push_back(std::move(audience));
  loop_.hurry();
}

void AudienceSchedule::serve() {
  constexpr std::size_t kWorkInAPass = 256 << 10;
  if (busy_.empty()) return;
  const std::size_t share = kWorkInAPass / busy_.size() + 1;
  for (const auto& audience : std::exchange(busy_, {})) audience->serve(share);
}

void AudienceSchedule::sort_all() {
  for (const auto& audience : std::vector(busy_)) audience->sort_all();
}

void Audience::send(std::vector<Mail> mail) {
  schedule_.loop().post([this, self = shared_from_this(), mail = std::move(mail)]() mutable {
    std::ranges::move(mail, std::back_inserter(inbox_));
    schedule();
  });
}

void Audience::send_end(Refusal refusal) {
  schedule_.loop().post([this, self = shared_from_this(), refusal = std::move(refusal)] {
    sort_all();
    std::map<std::uint64_t, Subscription*> everyone;
    for (const auto& [channel, members] : by_channel_) {
      everyone.insert(members.begin(), members.end());
    }
    for (const auto& [id, each] : everyone) each->on_lost(refusal);
  });
}

void Audience::schedule() {
  if (!std::exchange(scheduled_, true)) schedule_.add(shared_from_this());
}

void Audience::serve(std::size_t budget) {
  // By now, a client whose socket took its last turn's bytes is back in line.
  if (turns_.empty()) receipts_.clear();
  std::size_t work = 0;
  while (!inbox_.empty() && work < budget) work += sort_next();
  // Only with an empty inbox, as a parcel may hold earlier notifications than the one before it.
  while (inbox_.empty() && !turns_.empty() && work < budget) {
    Subscription& next = *turns_.front();
    turns_.pop_front();
    work += kSendWork + next.take_turn();
  }
  scheduled_ = false;
  if (!inbox_.empty() || !turns_.empty() || !receipts_.empty()) schedule();
}

void Audience::sort_all() {
  while (!inbox_.empty()) sort_next();
}

std::size_t Audience::sort_next() {
  Mail mail = std::move(inbox_.front());
  inbox_.pop_front();
  if (const auto* parcel = std::get_if<std::shared_ptr<const Parcel>>(&mail)) {
    return share_out(*parcel);
  }
  if (auto* confirmation = std::get_if<Confirmation>(&mail)) {
    late_ = false;
    if (const auto subscription = confirmation->subscription.lock()) {
      subscription->on_confirmed(shared_from_this(), std::move(confirmation->channels),
                                 confirmation->position);
    }
    return kSendWork;
  }
  receipts_.push_back(std::get<Receipt>(std::move(mail)));
  return kQueueWork;
}

std::size_t Audience::share_out(const std::shared_ptr<const Parcel>& parcel) {
  const auto found = by_channel_.find(parcel->channel);
  if (found == by_channel_.end()) return kQueueWork;
  // One that has left too much unread leaves the set.
  const std::vector<std::pair<std::uint64_t, Subscription*>> members(found->second.begin(),
                                                                     found->second.end());
  for (const auto& [id, each] : members) each->on_parcel(parcel);
  return kQueueWork * members.size();
}

void Audience::add(Subscription& subscription, const std::vector<std::string>& channels) {
  for (const std::string& channel : channels)
    by_channel_[channel].emplace(subscription.id(), &subscription);
}

void Audience::remove(Subscription& subscription, const std::vector<std::string>& channels) {
  for (const std::string& channel : channels) {
    const auto found = by_channel_.find(channel);
    if (found == by_channel_.end()) continue;
    found->second.erase(subscription.id());
    if (found->second.empty()) by_channel_.erase(found);
  }
}

void Audience::enqueue(Subscription& subscription) {
  turns_.push_back(&subscription);
  schedule();
}

}  // namespace cistern
