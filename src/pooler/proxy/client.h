#pragma once

#include <memory>

#include "pooler/proxy/cancel_router.h"
#include "pooler/proxy/deadline.h"
#include "pooler/proxy/subscription.h"
#include "pooler/proxy/worker.h"

namespace cistern {

class Login;
class SharedBatch;
struct Intake;

// A client's connection: joins its socket to a login, and then to one server's link after another.
// It belongs to one worker.
class Client final : public Stream,
                     public Borrower,
                     public Alarm,
                     public std::enable_shared_from_this<Client> {
 public:
  Client(Worker& worker, Fd socket, const Address& peer);
  ~Client() override;

  void start();
  // Does whatever the client's state and its buffered requests now allow.
  void advance();
  void reconfigure();

  // Ends the connection, with or without a FATAL error. `logged` replaces its message in the log.
  void refuse(const Refusal& refusal, std::string_view logged = {});
  void refuse(std::string_view message);
  void close(std::string_view reason);
  // Closes its server too.
  void kill();

  void cancel(CancelReceipt receipt);
  Subscription& subscription();
  // The replies to the first `request_size` buffered bytes, from a shared pipeline.
  void on_shared_reply(std::size_t request_size, std::string_view replies);
  // The shared pipeline will not answer after all.
  void on_recalled();
  void on_console_reply(std::string_view messages);

  std::uint64_t id() const { return session_.id; }
  const CancelKey& key() const { return key_; }
  const Route* route() const { return route_.get(); }
  bool is_console() const { return console_ != Console::No; }
  bool uses_tls() const { return session_.tls; }
  bool is_closed() const { return state_ == State::Closed; }
  std::string label() const;
  ConnectionInfo describe();

 private:
  friend struct Handover;
  friend class Login;
  friend class Preamble;
  friend class Subscription;

  enum class State : std::uint8_t {
    LoggingIn,
    Idle,
    Waiting,  // for a server
    Linked,
    Shared,       // its request is in a shared pipeline
    Subscribing,  // its transaction is over, but the pool's listener has yet to confirm
    AtConsole,    // a console command is running
    Closed,
  };
  enum class Console : std::uint8_t { No, ByName, Owner };

  // What few clients need.
  struct Extras {
    std::unique_ptr<Subscription> subscription;
    std::vector<CancelReceipt> receipts;
    bool cancelling = false;                 // a cancel request is on its way to the server
    bool cancel_next = false;                // a cancel came before its request could be sent
    std::optional<PoolSettings> own_limits;  // of a listed user, in a forced user's pool
    // Where an earlier process keeps up the client's TLS: what this one's socket cannot tell.
    std::string relayed_tls;
    Address relayed_local;
  };
  Extras& extras();
  bool cancelling() const { return extras_ && extras_->cancelling; }
  Subscription* subscribed() const { return extras_ ? extras_->subscription.get() : nullptr; }
  bool awaits_listener() const { return subscribed() != nullptr && subscribed()->holds_server(); }

  void on_data(std::string_view bytes) override;
  void on_closed(int error) override;
  void on_drained() override;
  void on_detached() override;
  void on_server(Server& server) override;
  void on_no_server(const Refusal& refusal) override { refuse(refusal); }
  void on_replies() override;
  void on_server_lost() override;
  void on_server_drained() override { advance(); }
  void on_server_unwanted() override;
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  Route::Lane& lane() { return route_->lane(worker_.index()); }
  const PoolSettings& timeouts() {
    return extras_ && extras_->own_limits ? *extras_->own_limits : lane().settings;
  }
  void link(Server& server);
  bool step();
  bool needs_server(const Intake& intake);
  bool step_unlinked();
  bool join_shared_pipeline();
  void wait_for_server(bool urgent = false);
  void check_access_on(Server& server);
  void take_process_id();
  bool awaits_server() const;
  void withdraw();
  bool step_linked();
  bool step_console();
  bool settle_link();
  void release_server();
  void drop_server(const char* reason);
  void subscribe();
  void on_channels_settled();
  bool between_transactions() const;
  void cancel_buffered_request();
  void send_cancel_to_server();
  void update_flow();
  void shut(std::string_view reason, const Refusal* refusal);
  void hang_up();
  void count_error();

  Deadline next_deadline();

  Worker& worker_;
  ClientSession session_;
  std::shared_ptr<Route> route_;
  Server* server_ = nullptr;
  SharedBatch* batch_ = nullptr;  // while Shared
  std::uint64_t on_trial_ = 0;    // the standing key of a short read that has a server of its own
  Buffer in_;
  std::unique_ptr<Login> login_;
  std::unique_ptr<Extras> extras_;
  Seat total_seat_;
  Seat database_seat_;
  Seat user_seat_;
  Time connected_at_;
  Time active_at_;  // the last request or reply
  Address peer_;
  CancelKey key_;
  State state_ = State::LoggingIn;
  Console console_ = Console::No;
  Replication replication_ = Replication::None;
  bool told_of_wait_ = false;
  // It logged in while no server was free to show that PostgreSQL would still let it.
  enum class Admission : std::uint8_t {
    Checked,
    Unchecked,
    Checking
  } admission_ = Admission::Checked;
  bool advancing_ = false;
  bool gone_ = false;  // the client has hung up after its goodbye, which is still buffered
};

}  // namespace cistern
