#pragma once

#include "pooler/net/listener.h"
#include "pooler/upgrade/archive.h"
#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/snapshot.h"

namespace cistern {

class Client;
class Proxy;
class Server;
class Worker;

// Fills a new proxy with the old process's connections.
class Handover::Restorer {
 public:
  Restorer(Proxy& proxy, std::vector<Fd> sockets) : proxy_(proxy), sockets_(std::move(sockets)) {}

  // Does all that can fail, and moves no byte on any socket. The workers must be at a standstill,
  // and stay so until the sockets are ours.
  Result<> restore(std::string_view envelope);

  // With the workers running: accepts clients, and treats whatever differs from the old process's
  // configuration as a reload would. Returns the door.
  Fd open();

  std::size_t client_count() const { return clients_.size(); }

 private:
  Fd take_socket(std::size_t place);
  void restore_hosts();
  void restore_route(const SavedRoute& saved);
  Client& restore_socket(const SavedClient& saved);
  void restore_newcomer(const SavedClient& saved);
  void restore_client(const SavedClient& saved, const std::shared_ptr<Route>& route);
  Server& restore_server(const SavedServer& saved, const std::shared_ptr<Route>& route);
  void restore_channels(const SavedChannels& saved, const std::shared_ptr<Route>& route);
  void resume_clients();
  bool setting_changed(std::string_view prefix) const;

  struct Restored {
    Client* client;
    bool waiting;
  };

  Proxy& proxy_;
  std::vector<Fd> sockets_;
  Unpacker<Format> unpacker_;
  Snapshot snapshot_;
  bool intact_ = true;
  Fd door_;
  std::vector<Listener> listeners_;
  std::vector<Restored> clients_;
  absl::flat_hash_map<std::uint64_t, Client*> by_id_;
  std::vector<Server*> idle_;
};

}  // namespace cistern
