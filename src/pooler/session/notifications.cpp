#include "pooler/session/notifications.h"

#include <algorithm>
#include <span>

#include "pooler/session/encoding.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Returns the work that it took, in bytes copied.
std::size_t write_notification(const Parcel::Notification& each, const ClientSession& client,
                               const OwnNotifications& own, Buffer& to_client) {
  constexpr std::size_t kConversionWork = 256;
  const bool is_own = own.include(each);
  if (each.ascii && !is_own) {
    to_client.append(each.message);
    return each.message.size();
  }
  Reader reader(each.message);
  reader.bytes(kHeaderSize + sizeof each.sender);
  if (const auto texts = to_client_encoding(reader.rest(), *client.reported)) {
    Writer(to_client, backend::kNotification)
        .u32(is_own ? own.login_pid : each.sender)
        .bytes(*texts);
  } else {
    write_notice(to_client, "dropped a notification that client_encoding cannot represent");
  }
  return each.message.size() + kConversionWork;
}

}  // namespace

void Parcel::add(std::uint64_t position, const Message& notification) {
  Reader reader(notification.body());
  const std::uint32_t sender = reader.u32();
  const bool ascii = std::ranges::all_of(reader.rest(), [](unsigned char c) { return c < 0x80; });
  notifications.push_back({position, sender, ascii, std::string(notification.bytes)});
  bytes += notification.size;
}

void NotificationQueue::push(std::shared_ptr<const Parcel> parcel) {
  bytes_ += parcel->bytes;
  cursors_.push_back({std::move(parcel)});
  std::ranges::push_heap(cursors_, std::greater(), &Cursor::position);
}

std::vector<Parcel> NotificationQueue::undelivered() const {
  std::vector<Parcel> parcels;
  for (const Cursor& cursor : cursors_) {
    Parcel& rest = parcels.emplace_back(cursor.parcel->channel);
    for (const auto& each : std::span(cursor.parcel->notifications).subspan(cursor.next)) {
      rest.add(each.position, *peek_message(each.message));
    }
  }
  return parcels;
}

std::size_t NotificationQueue::deliver(const ClientSession& client, const OwnNotifications& own,
                                       std::size_t limit, Buffer& to_client) {
  constexpr std::size_t kMergeWork = 32;
  std::size_t work = 0;
  for (; !empty() && work < limit; work += kMergeWork) {
    std::ranges::pop_heap(cursors_, std::greater(), &Cursor::position);
    Cursor& first = cursors_.back();
    const auto& all = first.parcel->notifications;
    const std::uint64_t next_turn = cursors_.size() > 1 ? cursors_.front().position() : UINT64_MAX;
    if (!std::ranges::binary_search(client.channels, first.parcel->channel))
      first.next = all.size();
    while (first.next < all.size() && first.position() <= next_turn && work < limit) {
      work += write_notification(all[first.next++], client, own, to_client);
    }
    if (first.next < all.size()) {
      std::ranges::push_heap(cursors_, std::greater(), &Cursor::position);
    } else {
      bytes_ -= first.parcel->bytes;
      cursors_.pop_back();
    }
  }
  constexpr std::size_t kKeptCursors = 16;
  if (empty() && cursors_.capacity() > kKeptCursors) clear();
  return work;
}

}  // namespace cistern
