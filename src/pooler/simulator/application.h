#pragma once

#include "pooler/simulator/model_session.h"
#include "pooler/simulator/socket.h"
#include "pooler/simulator/workload.h"

namespace cistern::simulator {

// A client of the pooler. It sends each request to a session of its own too, and requires the same
// bytes from both: that is what finds a reply gone astray, or state that came from another client.
class Application final : public Socket {
 public:
  // Sends a cancel request, and calls its argument when that has been dealt with.
  using Canceller = std::function<void(std::function<void()>)>;

  Application(World& world, const std::string& name, bool with_startup_settings);

  const SettingValues& startup_settings() const { return startup_; }
  void start(Canceller canceller);

 private:
  void on_data(std::string_view bytes) override;
  void on_closed() override;

  void take_turn();
  void send_cancellable_read();
  void submit(Buffer& requests);  // to the oracle and the pooler, and empties it
  void ask_oracle(std::string_view requests);
  void check_replies();
  void check_cancellable_read();
  void end_turn_if_answered();
  [[noreturn]] void mismatch() const;

  Workload workload_;
  SettingValues startup_;
  ModelSession oracle_;
  Canceller canceller_;
  int turns_left_;
  Buffer expected_;
  Buffer received_;
  Buffer cancellable_;  // requests that the oracle gets once it is known whether the cancel hit
  bool cancelling_ = false;
  bool doubts_unnamed_ = false;  // a cancel may or may not have spared the unnamed statement
};

}  // namespace cistern::simulator
