// A standby's replication connection to its writer, over which it asks for keys.
#pragma once

#include <memory>

#include "cache/store/key_batch.h"

struct pg_conn;

namespace cistern::cache {

// For a background worker. Waits end when it is told to stop, or after a minute.
class WriterLink {
 public:
  static Result<WriterLink> connect(const char* connection_string);

  Result<KeyBatch> next_batch();

 private:
  explicit WriterLink(pg_conn* connection);

  Result<void> await(int socket_event);
  std::unexpected<std::string> failure() const;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> connection_;
};

}  // namespace cistern::cache
