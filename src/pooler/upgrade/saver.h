#pragma once

#include <deque>

#include "pooler/upgrade/archive.h"
#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/relay.h"
#include "pooler/upgrade/snapshot.h"

namespace cistern {

class Client;
class Proxy;
class Server;

// Writes down a proxy that the Settler has brought to a standstill. `save` does not change it.
class Handover::Saver {
 public:
  explicit Saver(Proxy& proxy) : proxy_(proxy) {}

  // A packed Envelope.
  Result<std::string> save(const Fd& door);
  // The descriptors that it refers to.
  const std::vector<int>& sockets() const { return sockets_; }
  std::size_t tls_connections() const { return secured_.size(); }

  // For when the new process has taken over, in this order.
  void fill(std::deque<TlsRelay>& relays);
  void close_the_rest();

 private:
  // A TLS connection and the socket pair that stands in for it.
  struct Secured {
    Stream* stream;
    TlsRelay::Peer peer;
    Fd kept;
    Fd sent;
  };

  std::size_t add_socket(int fd);
  void save_stream(Stream& stream, TlsRelay::Peer peer, std::size_t& socket, std::string& unsent);
  SavedServer save_server(Server& server);
  SavedClient save_client(Client& client);
  void save_hosts(Snapshot& snapshot);
  SavedRoute save_route(Route& route);
  void save_clients(Snapshot& snapshot, const std::map<const Route*, std::size_t>& places);

  Proxy& proxy_;
  Packer<Format> packer_;
  std::vector<int> sockets_;
  std::vector<Stream*> plain_;
  std::vector<Secured> secured_;
  std::vector<Stream*> closed_;
  int error_ = 0;
};

}  // namespace cistern
