#pragma once

#include "pooler/frontend/deadline.h"
#include "pooler/frontend/party.h"

namespace cistern {

// A request's way to a server of its own, or to an answer from a shared pipeline.
//
// Whatever makes it wait may end the wait at once. The party is then called back, and may destroy
// this, before the call returns.
class ServerSearch {
 public:
  // The client's first buffered request, analysed. Null if more of it is worth waiting for.
  static PendingRequest::Ptr analyse(const Party& party);

  explicit ServerSearch(PendingRequest::Ptr request) : request_(std::move(request)) {}

  // One of these starts it.
  void begin(const Party& party);
  void queue(const Party& party, bool urgent = false);
  void turn_to_writer(const Party& party, WriterReason reason);

  void on_pass(const Party& party, std::expected<StandbyPass, WriterReason> pass);
  // Each of these returns whether the search is over.
  bool takes_server(const Party& party, Lease& lease);
  bool takes_refusal(const Party& party);
  bool takes_shared_reply(const Party& party, std::string_view replies);
  // For a deadline with no error: the client is told that it waits, or gives up on a standby, or
  // its request is shed.
  bool on_deadline(const Party& party);

  Deadline deadline(const Clocks& clocks) const;
  // Its place in a pool's queue, if it has one.
  const ServerRequest* place() const { return std::get_if<ServerRequest>(&request_->stage); }
  bool is_shared() const { return std::holds_alternative<SharedBatch::Ticket>(request_->stage); }
  bool is_checking_access() const { return std::holds_alternative<Lifetime>(request_->stage); }
  const PendingRequest& request() const { return *request_; }
  PendingRequest::Ptr take_request();

 private:
  void dispatch(const Party& party);
  bool joins_pipeline(const Party& party, const ShortRead& read);
  bool suits_standby(const Party& party, Lease& lease);
  void check_access_on(const Party& party, Lease lease);

  PendingRequest::Ptr request_;
};

}  // namespace cistern
