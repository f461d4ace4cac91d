#pragma once

#include <map>

#include "pooler/proxy/worker.h"

namespace cistern {

// The one server connection of a pool that listens for all its clients, and hands each notification
// to those who listen to its channel. It exists only while there are any, on the first worker.
class ChannelListener final : Borrower, Alarm {
 public:
  struct Subscriber {
    std::uint64_t id = 0;
    Worker* worker = nullptr;
    std::weak_ptr<Client> client;
    std::vector<std::string> channels;
  };

  // Any thread may call this. Makes `subscriber.channels` the client's channels, and then calls its
  // `on_channels_settled`. By then it has been handed all notifications committed before this call.
  static void settle(Proxy& proxy, std::shared_ptr<Route> route, Subscriber subscriber);

  ChannelListener(Worker& worker, std::shared_ptr<Route> route);

 private:
  friend struct Handover;

  void proceed();
  void send_changes();
  void apply_changes();
  void deliver(const Message& notification);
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
  std::shared_ptr<Route> route_;
  Server* server_ = nullptr;
  bool waiting_ = false;
  ClientSession session_;
  Stats stats_;
  Buffer replies_;

  std::map<std::uint64_t, Subscriber> subscribers_;
  std::map<std::string, std::set<std::uint64_t>, std::less<>> audiences_;  // by channel
  std::vector<std::string> deserted_;  // channels that the server listens to for nobody
  std::vector<Subscriber> asked_;      // not yet sent to the server
  std::vector<Subscriber> sent_;
  bool query_running_ = false;
};

}  // namespace cistern
