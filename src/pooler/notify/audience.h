#pragma once

#include <deque>
#include <map>
#include <variant>

#include "pooler/io/loop.h"
#include "pooler/session/notifications.h"

namespace cistern {

class Audience;
class Subscription;

// The audiences of one worker that have work to do.
class AudienceSchedule {
 public:
  explicit AudienceSchedule(Loop& loop) : loop_(loop) {}

  Loop& loop() const { return loop_; }
  void add(std::shared_ptr<Audience> audience);
  // Gives each its share of a pass's work. Call it after every pass.
  void serve();
  // Has each sort all that has come, whatever the work.
  void sort_all();

 private:
  Loop& loop_;
  std::vector<std::shared_ptr<Audience>> busy_;
};

// One worker's subscribers to one ChannelListener. It sorts what the listener sends into their
// queues, and gives them turns at writing. The worker allows it a little work in each pass of the
// loop, so a burst delays no other client. Work is counted in bytes copied.
class Audience : public std::enable_shared_from_this<Audience> {
 public:
  // The listener has these channels for the client, and had received `position` notifications when
  // the server confirmed that.
  struct Confirmation {
    std::weak_ptr<Subscription> subscription;
    std::vector<std::string> channels;
    std::uint64_t position = 0;
  };
  // Kept until what came before it has gone to every client that can take it.
  using Receipt = std::shared_ptr<void>;
  using Mail = std::variant<std::shared_ptr<const Parcel>, Confirmation, Receipt>;

  Audience(AudienceSchedule& schedule, std::uint64_t listener)
      : schedule_(schedule), listener_(listener) {}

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

  AudienceSchedule& schedule_;
  const std::uint64_t listener_;
  std::map<std::string, std::map<std::uint64_t, Subscription*>, std::less<>> by_channel_;
  std::deque<Mail> inbox_;
  std::deque<Subscription*> turns_;
  std::vector<Receipt> receipts_;
  bool scheduled_ = false;
  bool late_ = false;
};

}  // namespace cistern
