#include "pooler/frontend/transport.h"

#include <fmt/format.h>

#include "pooler/session/intake.h"

namespace cistern {

bool Transport::has_unread_pipeline() const {
  const std::size_t first = first_batch_size(in.view(), 0);
  return in.size() >= kHighWater && first > 0 && first < in.size();
}

std::string client_label(std::uint64_t id, std::string_view database, std::string_view user,
                         const Address& peer) {
  return fmt::format("C-{:#x}: {}/{}@{}", id, database.empty() ? "(nodb)" : database,
                     user.empty() ? "(nouser)" : user, peer.text());
}

}  // namespace cistern
