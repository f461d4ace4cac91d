#pragma once

#include "pooler/admission/memory_budget.h"
#include "pooler/frontend/client_state.h"

namespace cistern {

class AudienceSchedule;
class CatalogReaders;
class ClientTable;
class ConsolePort;
struct Intake;

// What one worker's clients work with.
struct ClientHost : RequestServices {
  ClientTable& clients;
  CatalogReaders& catalogs;
  AudienceSchedule& audiences;
  Listeners& listeners;
  CancelRouter& cancels;
  ConsolePort& console;
  MemoryAccount& memory;
  bool listeners_have_left = false;  // in a live upgrade: clients that listen may go now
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
  const ServerRequest* place_in_queue() const;
  Time connected_at() const { return status_.connected_at; }
  Time active_at() const { return status_.active_at; }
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
  void on_pass(std::expected<StandbyPass, WriterReason> pass) override;
  void on_alarm() override;

  // Each of these returns whether another step may do more.
  bool step();
  bool step_login(Login& login);
  bool step_idle();
  bool step_console();
  bool step_subscription();
  bool follow(const Exchange::Outcome& outcome);

  void begin_session(LoggedIn logged_in);
  void register_process();
  void follow_forced_user();
  bool needs_server(const Intake& intake);
  Exchange& link(Lease lease, PendingRequest::Ptr request);
  void await_channels();
  void leave_standby(WriterReason reason);
  void on_host_failed();
  void end_with_server();
  void release_server();
  Lease take_lease();
  void update_flow();
  void shut(std::string_view reason, std::optional<Refusal> refusal, bool is_failure = false);
  void count_failure();
  void give_up_place();
  bool try_to_leave();

  Extras& extras();
  Subscription* subscribed() const { return extras_ ? extras_->subscription.get() : nullptr; }
  Party party();
  ServerSearch& search() { return std::get<ServerSearch>(state_); }
  Arrival& arrival() { return *std::get<client_state::Arriving>(state_).arrival; }
  Exchange* exchange() { return const_cast<Exchange*>(std::as_const(*this).exchange()); }
  const Exchange* exchange() const;
  bool between_transactions() const;
  Route::Shard& shard() const { return host_.worker.shard(*membership_.route()); }
  Deadline deadline() const;

  ClientHost& host_;
  client_state::State state_;
  ClientSession session_;
  std::unique_ptr<Extras> extras_;
  MemoryCharge memory_;
  // There may be many idle clients, so these fill each other's padding.
  [[no_unique_address]] Membership membership_;
  bool gone_ = false;  // it has hung up after its goodbye, which is still buffered
  bool advancing_ = false;
  [[no_unique_address]] ClientStatus status_;
  CancelKey key_;
};

}  // namespace cistern
