#pragma once

#include "pooler/admission/memory_budget.h"
#include "pooler/frontend/gate.h"

namespace cistern {

class AudienceSchedule;
class CatalogReaders;
class ClientTable;
class ConsolePort;
class ReadRouter;
class SharedPipelines;
class SqlEvents;
struct Intake;

// What one worker's clients work with.
struct ClientHost {
  Worker& worker;
  ClientTable& clients;
  Lender& lender;
  SharedPipelines& pipelines;
  CatalogReaders& catalogs;
  AudienceSchedule& audiences;
  Listeners& listeners;
  CancelRouter& cancels;
  ConsolePort& console;
  SqlEvents& events;
  Gate& gate;
  ReadRouter& reads;
  MemoryAccount& memory;

  // In a live upgrade: who takes the clients, and whether those that listen may go yet.
  Successor* successor = nullptr;
  bool listeners_have_left = false;
};

// A client's connection: a transport, a session, and one of the states in client_state.h. This
// class only takes it from one state to the next. It belongs to one worker.
class Client final : public Transport, Borrower, SharedReader, StandbyReader, Alarm {
 public:
  // A connection that has yet to log in.
  Client(ClientHost& host, std::uint64_t id, Newcomer newcomer);
  // One that is still with the old process, but counts here already.
  Client(ClientHost& host, const ClientIdentity& identity, Membership membership,
         Predecessor& predecessor);

  void advance() override;
  // Follows a change in the worker's configuration.
  void reconfigure();
  void cancel(CancelReceipt receipt);
  // Stops its statement, running or waiting, if that has just been blocked.
  void follow_blocks();
  // Each ends the connection, with or without a FATAL error.
  void refuse(const Refusal& refusal) { shut(refusal.message, refusal); }
  void refuse(std::string_view message);
  void close(std::string_view reason) { shut(reason, std::nullopt); }
  // Closes its server too.
  void kill();

  // For one that is arriving: it has, it has been closed, or its cancels have been dealt with.
  void arrive(SavedClient saved);
  void never_arrives();
  void on_cancels_done();

  std::uint64_t id() const { return session_.id; }
  const CancelKey& key() const { return key_; }
  const ClientSession& session() const { return session_; }
  const Membership& membership() const;
  const client_state::State& state() const { return state_; }
  template <typename State>
  bool is() const {
    return std::holds_alternative<State>(state_);
  }
  bool is_console() const { return membership().console != ConsoleRole::None; }
  bool is_closed() const { return is<client_state::Closed>(); }
  const Server* server() const;
  Time connected_at() const { return connected_at_; }
  Time active_at() const { return active_at_; }
  // The bytes that it counts for in max_client_memory.
  std::int64_t memory() const { return memory_.bytes; }
  const RelayedTls* relayed_tls() const {
    return extras_ && extras_->relayed ? &*extras_->relayed : nullptr;
  }
  Subscription& subscription();
  std::string label() const;

 private:
  // What few clients need.
  struct Extras {
    std::shared_ptr<Subscription> subscription;
    std::optional<PoolSettings> own_limits;  // of a listed user, in a forced user's pool
    std::optional<RelayedTls> relayed;
  };

  void on_data(std::string_view bytes) override;
  void on_closed(int error) override;
  void on_drained() override { advance(); }
  void on_detached() override;
  void on_server(Lease lease) override;
  void on_no_server(const Refusal& refusal) override;
  void on_replies() override;
  void on_server_lost() override;
  void on_server_drained() override { advance(); }
  void on_server_unwanted() override;
  void describe_link(ConnectionInfo& server) override;
  void on_shared_reply(std::size_t request_size, std::string_view replies) override;
  void on_recalled() override;
  void on_terminated(const Refusal& refusal) override { refuse(refusal); }
  void on_pass(std::expected<StandbyPass, WriterReason> pass) override;
  void on_alarm() override;

  // Each of these returns whether another step may do more.
  bool step();
  bool step_login(Login& login);
  bool step_idle();
  bool step_console();
  bool step_linked(client_state::Linked& linked);
  bool step_on_standby(PendingRequest& request);
  bool gathers_batch();
  bool step_subscription();
  bool settle_link();
  bool follow_attempt(client_state::Linked& linked);
  bool dispatch(PendingRequest::Ptr request);

  void begin_session(LoggedIn logged_in);
  void register_process();
  bool needs_server(const Intake& intake);
  void wait_for_server(PendingRequest::Ptr request, bool urgent = false);
  void check_access_on(Lease lease, PendingRequest::Ptr request);
  void link(Lease lease, PendingRequest::Ptr request);
  void turn_to_writer(PendingRequest::Ptr request, WriterReason reason);
  void leave_standby(WriterReason reason);
  void show_replies();
  void on_host_failed();
  void end_with_server();
  void release_server();
  Lease take_lease();
  void cancel_buffered_request();
  void update_flow();
  void shut(std::string_view reason, std::optional<Refusal> refusal, bool is_failure = false);
  void count_failure();
  void give_up_place();
  bool try_to_leave();
  void end_absence();

  Extras& extras();
  Subscription* subscribed() const { return extras_ ? extras_->subscription.get() : nullptr; }
  Lease* lease();
  PendingRequest* linked_request();
  bool on_standby() const { return server() != nullptr && server()->session.on_standby; }
  bool holds_back(const Lease& lease) const;
  bool between_transactions() const;
  Route::Shard& shard() const { return host_.worker.shard(*membership_.route()); }
  Gate::Asker asker() { return {*this, session_, membership_}; }
  Deadline deadline() const;

  ClientHost& host_;
  client_state::State state_;
  ClientSession session_;
  Membership membership_;
  std::unique_ptr<Extras> extras_;
  Time connected_at_;
  Time active_at_;  // the last request or reply
  MemoryCharge memory_;
  CancelKey key_;
  bool access_checked_ = true;  // see Welcome
  bool cancel_next_ = false;    // a cancel came before its request could be sent
  bool gone_ = false;           // it has hung up after its goodbye, which is still buffered
  bool may_outlive_ = false;    // its present server
  bool gathering_ = false;      // the rest of a batch, which may then go to a standby
  bool advancing_ = false;
};

}  // namespace cistern
