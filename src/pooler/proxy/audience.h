#pragma once

#include <deque>
#include <map>
#include <variant>

#include "pooler/proxy/worker.h"
#include "pooler/session/notifications.h"

namespace cistern {

class Subscription;

// One worker's subscribers to one ChannelListener. It sorts what the listener sends into their
// queues, and gives them turns at writing. The worker allows it a little work in each pass of the
// loop, so a burst delays no other client. Work is counted in bytes copied.
class Audience : public std::enable_shared_from_this<Audience> {
 public:
  // The listener has these channels for the client, and had received `position` notifications when
  // the server confirmed that.
  struct Confirmation {
    std::weak_ptr<Client> client;
    std::vector<std::string> channels;
    std::uint64_t position = 0;
  };
  // Kept until what came before it has gone to every client that can take it.
  using Receipt = std::shared_ptr<void>;
  using Mail = std::variant<std::shared_ptr<const Parcel>, Confirmation, Receipt>;

  Audience(Worker& worker, std::uint64_t listener) : worker_(worker), listener_(listener) {}

  // The listener's thread calls these two. The rest is for the worker's.
  void send(std::vector<Mail> mail);
  void send_end(Refusal refusal);

  void serve(std::size_t budget);
  // Sorts all that has come, whatever the work.
  void sort_all();

  std::uint64_t listener() const { return listener_; }
  // Whether a subscriber has given up waiting for the listener, which has not answered since.
  bool late() const { return late_; }
  void note_late() { late_ = true; }

  void add(Subscription& subscription, const std::vector<std::string>& channels);
  void remove(Subscription& subscription, const std::vector<std::string>& channels);
  // Calls the subscription's `take_turn` once, unless it is withdrawn first.
  void enqueue(Subscription& subscription);
  void withdraw(Subscription& subscription) { std::erase(turns_, &subscription); }

 private:
  std::size_t sort_next();
  std::size_t share_out(const std::shared_ptr<const Parcel>& parcel);
  void schedule();

  Worker& worker_;
  const std::uint64_t listener_;
  std::map<std::string, std::set<Subscription*>, std::less<>> by_channel_;
  std::deque<Mail> inbox_;
  std::deque<Subscription*> turns_;
  std::vector<Receipt> receipts_;
  bool scheduled_ = false;
  bool late_ = false;
};

}  // namespace cistern
