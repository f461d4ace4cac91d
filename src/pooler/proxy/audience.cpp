#include "pooler/proxy/audience.h"

#include "pooler/proxy/client.h"

namespace cistern {
namespace {

// What a send, and adding to a queue, are worth in bytes copied.
constexpr std::size_t kSendWork = 4 << 10;
constexpr std::size_t kQueueWork = 64;

}  // namespace

void Audience::send(std::vector<Mail> mail) {
  worker_.post([this, self = shared_from_this(), mail = std::move(mail)]() mutable {
    std::ranges::move(mail, std::back_inserter(inbox_));
    schedule();
  });
}

void Audience::send_end(Refusal refusal) {
  worker_.post([this, self = shared_from_this(), refusal = std::move(refusal)] {
    sort_all();
    std::set<Subscription*> everyone;
    for (const auto& [channel, members] : by_channel_) {
      everyone.insert(members.begin(), members.end());
    }
    for (Subscription* each : everyone) each->on_lost(refusal);
  });
}

void Audience::schedule() {
  if (!std::exchange(scheduled_, true)) worker_.schedule(shared_from_this());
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
    if (const auto client = confirmation->client.lock()) {
      client->subscription().on_confirmed(shared_from_this(), std::move(confirmation->channels),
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
  const std::vector<Subscription*> members(found->second.begin(), found->second.end());
  for (Subscription* each : members) each->on_parcel(parcel);
  return kQueueWork * members.size();
}

void Audience::add(Subscription& subscription, const std::vector<std::string>& channels) {
  for (const std::string& channel : channels) by_channel_[channel].insert(&subscription);
}

void Audience::remove(Subscription& subscription, const std::vector<std::string>& channels) {
  for (const std::string& channel : channels) {
    const auto found = by_channel_.find(channel);
    if (found == by_channel_.end()) continue;
    found->second.erase(&subscription);
    if (found->second.empty()) by_channel_.erase(found);
  }
}

void Audience::enqueue(Subscription& subscription) {
  turns_.push_back(&subscription);
  schedule();
}

}  // namespace cistern
