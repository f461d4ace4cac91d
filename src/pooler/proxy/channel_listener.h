#pragma once

#include <map>

#include "pooler/proxy/audience.h"

namespace cistern {

// A server connection that listens for all of a pool's clients, and passes what it hears to each
// worker's Audience. Where a cap spans a database's pools, it listens for all of them. It exists
// only while it has subscribers, on the first worker.
class ChannelListener final : Borrower,
                              Alarm,
                              public std::enable_shared_from_this<ChannelListener> {
 public:
  struct Subscriber {
    std::uint64_t id = 0;
    Worker* worker = nullptr;
    std::weak_ptr<Client> client;
    std::vector<std::string> channels;
  };

  // Any thread may call this. Makes `subscriber.channels` the client's channels, and then calls its
  // subscription's `on_confirmed`, by when that has every notification committed before this call;
  // or else its `on_lost`.
  static void settle(Proxy& proxy, std::shared_ptr<Route> route, Subscriber subscriber);

  // Its server will be one of `route`'s.
  ChannelListener(Worker& worker, std::shared_ptr<Route> route);

 private:
  friend struct Handover;

  enum class Stage : std::uint8_t { Applying, Waiting, Listening, Ended };

  static ChannelListener& find_or_start(Worker& home, const std::shared_ptr<Route>& route);
  void serve(const std::shared_ptr<Route>& route);
  void on_admission(const std::optional<Refusal>& refusal);
  void take_another_server();
  void proceed();
  void send_changes();
  void apply_changes();
  void record(Subscriber subscriber);
  const std::shared_ptr<Audience>& audience_on(Worker& worker);
  void pack(const Message& notification);
  void send_parcels();
  bool is_ahead() const;
  Time next_deadline() const;
  void fail(const Refusal& refusal);
  void end();

  void on_server(Server& server) override;
  void on_no_server(const Refusal& refusal) override { fail(refusal); }
  void on_replies() override;
  void on_server_lost() override;
  void on_server_unwanted() override;
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  Worker& worker_;
  std::uint64_t id_;
  std::shared_ptr<Route> route_;
  std::vector<std::shared_ptr<Route>> served_;  // whose `listener` it is
  Stage stage_ = Stage::Applying;
  Server* server_ = nullptr;
  ClientSession session_;
  Stats stats_;
  Buffer replies_;
  Time progress_at_;

  std::map<std::uint64_t, Subscriber> subscribers_;
  std::map<std::string, int, std::less<>> demand_;  // how many subscribers each channel has
  std::vector<std::string> deserted_;  // channels that the server listens to for nobody
  std::vector<Subscriber> asked_;      // not yet sent to the server
  std::vector<Subscriber> sent_;
  bool query_running_ = false;
  bool shows_channels_ = false;  // its last query names some, for its user to see

  std::map<Worker*, std::shared_ptr<Audience>> audiences_;
  std::map<std::string, Parcel, std::less<>> parcels_;  // being packed, by channel
  std::uint64_t position_ = 0;
  std::size_t undelivered_ = 0;  // bytes for which an audience still has the receipt
};

}  // namespace cistern
