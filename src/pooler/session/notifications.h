#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/session/session.h"
#include "pooler/wire/buffer.h"
#include "pooler/wire/message.h"

// Notifications on their way from a listening connection to its clients. A notification's
// *position* is how many that connection had received before it.

namespace cistern {

// Notifications of one channel, in order. Every client that listens to it shares one copy.
struct Parcel {
  struct Notification {
    std::uint64_t position = 0;
    std::uint32_t sender = 0;  // a backend's process id
    bool ascii = false;
    std::string message;  // a whole NotificationResponse, in the server's encoding
  };

  void add(std::uint64_t position, const Message& notification);

  std::string channel;
  std::vector<Notification> notifications;
  std::size_t bytes = 32;  // with what it costs to have it in a queue
};

// The notifications that a client sent itself: a backend's, for as long as the client had it.
struct OwnNotifications {
  static constexpr std::uint64_t kOpen = UINT64_MAX;

  bool open() const { return until == kOpen; }
  bool include(const Parcel::Notification& each) const {
    return each.sender == backend && each.position >= from && each.position < until;
  }

  std::uint32_t backend = 0;
  std::uint32_t login_pid = 0;  // what the client is told instead
  std::uint64_t from = 0;
  std::uint64_t until = 0;
};

// What one client has yet to be sent. It merges its channels' parcels by position.
class NotificationQueue {
 public:
  void push(std::shared_ptr<const Parcel> parcel);
  // Those that it has yet to deliver, each parcel cut to its rest.
  std::vector<Parcel> undelivered() const;
  void clear() { *this = {}; }

  bool empty() const { return cursors_.empty(); }
  std::size_t bytes() const { return bytes_; }
  bool has_any_before(std::uint64_t position) const {
    return !empty() && cursors_.front().position() < position;
  }

  // Writes the first notifications to a client that is between transactions, until it has done
  // about `limit` bytes' worth of work, and returns that work. Those on channels that the client
  // has since left are dropped, as the server would drop them.
  std::size_t deliver(const ClientSession& client, const OwnNotifications& own, std::size_t limit,
                      Buffer& to_client);

 private:
  struct Cursor {
    std::uint64_t position() const { return parcel->notifications[next].position; }

    std::shared_ptr<const Parcel> parcel;
    std::size_t next = 0;
  };

  std::vector<Cursor> cursors_;  // a heap, with the earliest first
  std::size_t bytes_ = 0;
};

}  // namespace cistern
