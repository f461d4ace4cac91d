#pragma once

#include "pooler/session/request_stream.h"
#include "pooler/session/sql_sender.h"

namespace cistern {

// Sends the requests of a client whose state stays on its server, as in session mode. At most
// their RESET commands are followed, which must return to the client's startup parameters.
class UntrackedRequests {
 public:
  UntrackedRequests(Conversation& talk, UnnamedStatement& unnamed, Pacer& pacer, SqlSender& sender,
                    RequestStream& stream)
      : talk_(talk), unnamed_(unnamed), pacer_(pacer), sender_(sender), stream_(stream) {}

  void begin_link() {
    if (!resetting_.empty()) resetting_.clear();
  }

  // Each returns whether it took the message, as far as that has arrived.
  bool pass_sql(const Message& message, Request request);
  bool pass_bind(const Message& message);

 private:
  bool pass_resetting(const Message& message, Request request);

  Conversation& talk_;
  UnnamedStatement& unnamed_;
  Pacer& pacer_;
  SqlSender& sender_;
  RequestStream& stream_;

  absl::flat_hash_map<std::string, SqlEffects> resetting_;  // the named statements that do
};

}  // namespace cistern
