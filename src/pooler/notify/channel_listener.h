#pragma once

#include "pooler/backend/lender.h"
#include "pooler/notify/audience.h"

namespace cistern {

// A listener that is between two queries, on its way to a new process.
struct SavedListener {
  Server* server = nullptr;
  std::map<std::uint64_t, std::vector<std::string>> subscribers;  // their channels, by client
  std::vector<std::string> deserted;
  std::uint64_t position = 0;
};

// A server connection that listens for all of a route's clients, and passes what it hears to each
// worker's Audience. Where a cap spans a database's pools, it listens for all of them. It exists
// only while it has subscribers.
class ChannelListener final : Borrower,
                              Alarm,
                              public std::enable_shared_from_this<ChannelListener> {
 public:
  struct Subscriber {
    std::uint64_t id = 0;
    AudienceSchedule* home = nullptr;  // of its worker
    std::weak_ptr<Subscription> subscription;
    std::vector<std::string> channels;
  };
  using Audiences = std::map<int, std::shared_ptr<Audience>>;  // by worker
  using OnEnd = std::function<void(ChannelListener&, std::optional<SavedListener>)>;

  // Its server will be one of `route`'s. Either `start` or `restore` follows.
  ChannelListener(Lender& lender, RoutePtr route, std::uint64_t id, OnEnd on_end);
  void start();
  void restore(SavedListener saved, Audiences audiences);

  const RoutePtr& route() const { return route_; }
  // It serves another user's clients too.
  void note_shared() { shared_ = true; }
  void subscribe(Subscriber subscriber);
  // While it is held it starts no query, so that it comes to rest and stays so.
  void set_held(bool held);
  bool awaits_answer() const { return query_running_; }
  // Ends as soon as it can be saved, or at once if it has no server. It answers nobody who waits.
  void leave();

  // For one who gets no confirmation from an audience. With no channels, it needs no listener.
  static void answer_alone(const Subscriber& subscriber, Refusal refusal = {});

 private:
  void on_admission(const std::optional<Refusal>& refusal);
  void wait_for_server();
  Time gives_up_at() const;
  void review_wait();
  void link(Lease lease);
  void take_another_server();
  void proceed();
  void send_changes();
  void apply_changes();
  void record(std::uint64_t id, std::vector<std::string> channels);
  void pack(const Message& notification);
  void send_parcels();
  bool is_ahead() const;
  Time next_deadline() const;
  void fail(const Refusal& refusal);
  void end(std::optional<SavedListener> saved = {});

  void on_server(Lease lease) override;
  void on_no_server(const Refusal& refusal) override { fail(refusal); }
  void on_replies() override;
  void on_server_lost() override;
  void on_server_unwanted() override;
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  Lender& lender_;
  Worker& worker_;
  const RoutePtr route_;
  const std::uint64_t id_;
  OnEnd on_end_;           // empty once it has ended
  bool admitted_ = false;  // the supervisor keeps a place for it
  bool shared_ = false;
  bool held_ = false;
  bool leaving_ = false;
  std::optional<ServerRequest> request_;
  Lease lease_;
  ClientSession session_;
  Stats stats_;
  Buffer replies_;
  Time progress_at_;

  std::map<std::uint64_t, std::vector<std::string>> subscribers_;
  std::map<std::string, int, std::less<>> demand_;  // how many subscribers each channel has
  std::vector<std::string> deserted_;  // channels that the server listens to for nobody
  std::vector<Subscriber> asked_;      // not yet sent to the server
  std::vector<Subscriber> sent_;
  bool query_running_ = false;
  bool shows_channels_ = false;  // its last query names some, for its user to see

  Audiences audiences_;
  std::map<std::string, Parcel, std::less<>> parcels_;  // being packed, by channel
  std::uint64_t position_ = 0;
  std::size_t undelivered_ = 0;  // bytes for which an audience still has the receipt
};

}  // namespace cistern
