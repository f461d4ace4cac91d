#pragma once

#include <string>
#include <vector>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"

namespace cistern {

// One batch of a client's requests, up to its Sync or Query, kept so that it can run again on
// another server. That is possible for as long as the client has seen none of its replies, so
// those are held here at first.
class Attempt {
 public:
  static constexpr std::size_t kLongest = 64 << 10;

  // Keeps the first batch in `bytes`, if all of it is there and it is no longer than that.
  bool begin(const ClientSession& client, std::string_view bytes);
  // How long the rest of that batch is worth waiting for, as some drivers write each message by
  // itself. Zero if it is whole, could never be kept, or has a client that waits for replies.
  static Duration patience_for(std::string_view bytes);
  void clear();

  std::string_view requests() const { return requests_.view(); }
  void note_sent(std::size_t bytes) { sent_ += bytes; }
  std::size_t unsent() const { return size_ - std::min(sent_, size_); }

  // Whether the link is to write to `replies`, and so whether `rewind` is possible.
  bool holds() const { return !requests_.empty(); }
  Buffer& replies() { return replies_; }
  // Whether they must be held no longer, though the batch has not ended.
  bool is_overdue() const;
  // The SQLSTATE of the first error among them; empty if there is none.
  std::string_view error() const;
  void show(Buffer& to_client);

  // Drops the replies, puts the requests back before `unread`, and undoes what they did to the
  // client's statements.
  void rewind(ClientSession& client, Buffer& unread);

 private:
  void remember_statement(const ClientSession& client, std::string_view name);

  Buffer requests_;
  Buffer replies_;
  std::size_t size_ = 0;
  std::size_t sent_ = 0;
  // As they were before the batch.
  std::vector<std::pair<std::string, std::shared_ptr<Statement>>> statements_;
  std::size_t statement_bytes_ = 0;
  std::optional<std::string> unnamed_;
  std::shared_ptr<const Parameters> reported_;
};

}  // namespace cistern
