#include "pooler/session/notifications.h"

#include <algorithm>

#include "pooler/session/encoding.h"
#include "pooler/wire/writer.h"

namespace cistern {

void deliver_notifications(std::string_view messages, const ClientSession& client,
                           Buffer& to_client) {
  while (const auto message = take_message(messages)) {
    const std::string_view sender = message->body().substr(0, 4);
    const std::string_view texts = message->body().substr(4);
    if (!std::ranges::binary_search(client.channels, Reader(texts).text(), std::less<>())) continue;
    if (const auto converted = to_client_encoding(texts, *client.reported)) {
      Writer(to_client, backend::kNotification).bytes(sender).bytes(*converted);
    } else {
      write_notice(to_client, "dropped a notification that client_encoding cannot represent");
    }
  }
}

}  // namespace cistern
