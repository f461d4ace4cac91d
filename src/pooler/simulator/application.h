#pragma once

#include "pooler/simulator/configuration.h"
#include "pooler/simulator/deployment.h"
#include "pooler/simulator/model_session.h"
#include "pooler/simulator/workload.h"

namespace cistern::simulator {

// A client of the pooler. It sends each request to a session of its own too, and requires the same
// bytes from both: that is what finds a reply gone astray, or state that came from another client.
// It must not be disconnected without cause, nor miss a notification.
class Application final : public Socket {
 public:
  Application(World& world, const std::string& name, const Shape& shape, Deployment& pooler,
              const ModelCluster& cluster);

  void start();

 private:
  // The connection that carries a cancel request.
  class Canceller;

  void on_data(std::string_view bytes) override;
  void on_closed() override;
  void on_login_reply(const Message& reply);
  void on_last_word(const Message& error);
  void on_notification(const Message& notification);

  bool is_steady() const { return only_reads_ || runs_blocks_; }
  void take_turn();
  void write_requests();
  void send_cancellable_read();
  void submit(Buffer& requests);  // to the oracle and the pooler, and empties it
  void ask_oracle(std::string_view requests);
  void on_lost_transaction();
  std::string checked_for_freshness(const Message& reply) const;
  bool misses_lost_draw(const Message& reply) const;
  void check_replies();
  void check_cancellable_read();
  void expect_failure(std::size_t before_ready);
  void end_turn_if_answered();
  [[noreturn]] void mismatch() const;

  Deployment& pooler_;
  const ModelCluster& cluster_;
  Workload workload_;
  const std::string database_;
  const std::string user_;
  const bool only_reads_;   // the same short read, often enough for it to be shared
  const bool runs_blocks_;  // one request at a time, often enough to get a head start
  const SettingValues startup_;
  const bool likes_read_only_;
  ModelSession oracle_;
  int turns_left_;

  bool logged_in_ = false;
  std::string cancel_key_;
  std::vector<std::shared_ptr<Canceller>> cancellers_;

  Buffer expected_;
  Buffer arriving_;       // up to a whole message
  Buffer received_;       // whole replies that have yet to be checked
  Buffer cancellable_;    // requests that the oracle gets once it is known whether the cancel hit
  int owed_commits_ = 0;  // as of the start of its turn, like the timeline
  std::uint32_t timeline_ = 0;
  bool lost_transaction_ = false;
  bool in_turn_ = false;
  bool cancelling_ = false;
  bool expendable_ = false;      // the cancellable read may be shed or blocked too
  bool doubts_unnamed_ = false;  // a cancel may or may not have spared the unnamed statement

  bool wants_to_listen_;
  // Notifications by their numbers: the last that it has heard, the first that it must not miss,
  // and the last before its present turn.
  int heard_ = 0;
  std::optional<int> owed_from_;
  int committed_before_turn_ = 0;
};

}  // namespace cistern::simulator
