#pragma once

#include "pooler/engine/views.h"
#include "pooler/upgrade/link.h"

namespace cistern {

namespace handover {
class Frame;
class Go;
class MovedClient;
class MovedListeners;
class MovedServer;
class Outline;
class SqlEvent;
}  // namespace handover

// The new process's side of a live upgrade, on its control thread; see Handover.
//
// From the outline on, each of the old process's clients and servers has a stand-in here, which
// counts in every limit and can be shown, cancelled and killed, until it arrives or ends. This must
// last as long as the pooler's loops run.
class Takeover final : HandoverLink::Receiver, Predecessor {
 public:
  // What it needs of the process around it.
  class Process {
   public:
    // Why it should give up after all, if it should. It is asked last.
    virtual std::string objection() = 0;
    // It serves from now on.
    virtual void on_committed(std::vector<ListeningSocket> sockets) = 0;
    // Either all that was at rest has arrived, or the old process carries on. It comes once.
    virtual void on_result(std::expected<void, std::string> result) = 0;
    // The process that has taken over from this one in its turn, or null.
    virtual Successor* next_process() = 0;

   protected:
    ~Process() = default;
  };

  // The pooler must be new.
  Takeover(const UpgradedParts& parts, std::unique_ptr<HandoverLink> link, Process& process);
  ~Takeover();

  // Whether the old process has nothing more to say.
  bool ended() const { return !link_; }

 private:
  enum class Stage : std::uint8_t { AwaitsOutline, AwaitsGo, CatchingUp, CaughtUp };

  struct ExpectedClient {
    WorkerParts* worker;
    RoutePtr route;
    std::shared_ptr<const Parameters> reported_at_login;
  };

  void on_frame(std::string_view bytes, std::vector<Fd> sockets) override;
  void on_link_ended(std::string_view reason) override;
  void cancel(std::uint64_t client) override;
  void disconnect(std::uint64_t client, Refusal refusal) override;

  void read(const handover::Frame& frame, std::vector<Fd>& sockets);
  void read_outline(const handover::Outline& outline, std::vector<Fd>& sockets);
  void expect(const ClientIdentity& client);
  void commit(const handover::Go& go);
  void give_up(const std::string& reason);

  void receive(const handover::MovedClient& moved, std::vector<Fd>& sockets);
  Server& receive(const handover::MovedServer& moved, std::vector<Fd>& sockets);
  void receive(const handover::MovedListeners& moved, std::vector<Fd>& sockets);
  void receive(const handover::SqlEvent& saved);
  void on_client_closed(std::uint64_t id);
  void on_server_closed(std::uint64_t id);
  void catch_up();

  const UpgradedParts parts_;
  Process& process_;
  Stage stage_ = Stage::AwaitsOutline;
  std::map<std::uint64_t, ExpectedClient> clients_;
  std::map<std::uint64_t, Server*> servers_;
  bool expects_listeners_ = false;
  std::pair<std::size_t, std::size_t> outlined_;  // clients and servers

  // Until the commit.
  std::vector<ListeningSocket> listening_;
  std::vector<RoutePtr> routes_;
  std::vector<RoutePtr> changed_routes_;  // whose servers the new configuration does not want
  bool listening_changed_ = false;

  std::unique_ptr<HandoverLink> link_;
};

}  // namespace cistern
