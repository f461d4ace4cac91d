#include "pooler/frontend/transport.h"

#include <fmt/format.h>

namespace cistern {

std::string client_label(std::uint64_t id, std::string_view database, std::string_view user,
                         const Address& peer) {
  return fmt::format("C-{:#x}: {}/{}@{}", id, database.empty() ? "(nodb)" : database,
                     user.empty() ? "(nouser)" : user, peer.text());
}

}  // namespace cistern
