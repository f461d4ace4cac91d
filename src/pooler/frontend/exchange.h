#pragma once

#include <forward_list>

#include "pooler/frontend/deadline.h"
#include "pooler/frontend/party.h"

namespace cistern {

// A client's use of one server, from the request that got it until the server is given up. It moves
// requests and replies, and says when that is over, and how.
class Exchange {
 public:
  // `request` is null if it does not begin with one.
  Exchange(const Party& party, Lease lease, PendingRequest::Ptr request);
  // Goes on from where another process was.
  void resume(const Link::Rest& rest);

  struct Outcome {
    enum class Kind : std::uint8_t {
      Busy,
      Progress,  // another step may do more
      Kept,      // the server is idle, but in session mode or pinned
      // The rest end it.
      Free,
      Unfit,  // the server must be closed, for `close_reason`; the client goes on
      LeavesStandby,
      Goodbye,
      Refused,  // the client must be disconnected, with `refusal`
    };
    Kind kind = Kind::Busy;
    bool withheld_ready = false;  // see Link::Result
    WriterReason writer_reason{};
    const char* close_reason = nullptr;
    const Refusal* refusal = nullptr;
  };
  // Sends what the client has buffered, as far as that may go now, and settles.
  Outcome step(const Party& party);
  // Call after anything has come from the server.
  Outcome settle(const Party& party);
  Outcome on_pass(const Party& party, std::expected<StandbyPass, WriterReason> pass);
  // If no statement is running, this may set the client's `cancel_next`.
  void cancel(const Party& party, CancelReceipt receipt);

  // The server has gone. Returns whether the client might outlive it, if its host has failed.
  bool may_outlive_server() const;
  // Returns whether that is news, and so is to be found out.
  bool note_loss();
  // What becomes of the client, if the host has failed.
  enum class Sequel : std::uint8_t {
    Disconnect,  // it has lost state, or cannot be told what became of its request
    Rerun,       // its request goes to the next server, unseen
    CarryOn,     // it has no server, and any transaction that it had has failed
    LeaveStandby,
  };
  // Decides, and makes the client's session and its buffers ready for that.
  Sequel recover(const Party& party);

  // Its transaction, if it has one, is to begin again on the writer with the client's next request.
  // Returns the present request if that is to run there now.
  PendingRequest::Ptr leave_standby(const Party& party);
  PendingRequest::Ptr take_request() { return std::move(request_); }
  // Shows the client any replies that were held.
  Lease end(const Party& party);

  // Its deadline with no error is for `on_deadline`, which a step must follow. That repeats a
  // cancel, ends a hold for its sequences' values, or has it look whether its standby still
  // replays.
  Deadline deadline(const Clocks& clocks) const;
  void on_deadline(Time now);
  void add_hold_to(Deadline& next) const;
  Server& server() const { return *lease_; }
  Link& link() const { return lease_.link(); }
  Lease& lease() { return lease_; }
  const PendingRequest* request() const { return request_.get(); }
  bool on_standby() const { return lease_->session.on_standby; }
  // Whether the server may be neither used nor released just now.
  bool holds_back(const Party& party) const;
  // Sends what is written to the server, and stops reading it while the client is behind. Returns
  // whether the client's further requests have to wait.
  bool update_flow(const Party& party) const;

 private:
  Outcome step_on_standby(const Party& party);
  bool has_standby_failed(const Party& party);
  void show_replies(const Party& party);
  void act_on_events(const Party& party);
  Outcome give_back_requests(const Party& party, const Link::Result& result);
  Sequel recover_unseen(const Party& party);
  bool holds_replies() const { return request_ && request_->attempt.holds(); }
  bool is_between_batches() const { return request_ && request_->visit.is_between_batches(); }
  bool runs_first_batch() const {
    return request_ && link().running() && link().query_start() == request_->sent_at;
  }
  bool is_cancelled() const { return lease_->cancelling() || !early_cancels_.empty(); }
  bool cancel_must_wait() const {
    return link().cancel_must_wait() || (request_ && request_->visit.ticket);
  }

  Lease lease_;
  PendingRequest::Ptr request_;
  std::forward_list<CancelReceipt> early_cancels_;  // see Link::cancel_must_wait
  Time looked_at_;                                  // its standby
  // In a live upgrade: the last message sent ended its batch, and no more may follow yet.
  bool batch_sent_ = false;
  bool withholds_fatal_ = false;  // the link does, so the client can outlive the server
  bool lost_ = false;             // the server is, and it is being found out why
};

}  // namespace cistern
