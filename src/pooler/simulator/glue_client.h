#pragma once

#include "pooler/simulator/glue_server.h"

namespace cistern::simulator {

// Stands for proxy/client.cpp after login: joins a simulated socket to one real Link after another.
class GlueClient final : public Socket, public Waiter {
 public:
  GlueClient(World& world, GluePooler& pooler, std::uint64_t id, const SettingValues& startup);

  void advance();
  void on_server(GlueServer& server);
  void on_replies();
  void on_server_lost();
  void cancel(std::function<void()> receipt);
  // Applies the timeouts.
  void tick();

  bool waits_for_any_server() const { return place == Place::Waiting && picks == nullptr; }
  bool finished() const { return state_ == State::Closed; }

 private:
  enum class State : std::uint8_t { Idle, Waiting, Linked, Closed };

  void on_data(std::string_view bytes) override;
  void on_closed() override { shut(); }
  void on_drained() override { advance(); }

  bool step_unlinked();
  bool step_linked();
  bool settle_link();
  GlueServer& unlink();
  void withdraw();
  void cancel_buffered_request();
  void refuse(std::string_view reason);
  void shut();

  GluePooler& pooler_;
  ClientSession session_;
  GlueServer* server_ = nullptr;
  Buffer in_;
  State state_ = State::Idle;
  bool advancing_ = false;
  bool cancelling_ = false;   // a cancel request is on its way to the server
  bool cancel_next_ = false;  // a cancel came before its request could be sent
  bool was_kept_ = false;
};

}  // namespace cistern::simulator
