#include "pooler/engine/memory_warden.h"

#include <fmt/core.h>

#include <map>

#include "pooler/frontend/client.h"
#include "pooler/wire/writer.h"

namespace cistern {

MemoryWarden::MemoryWarden(Environment& environment, VisitClients visit_clients)
    : environment_(environment),
      visit_clients_(std::move(visit_clients)),
      budget_([this] { environment_.control_loop().post([this] { find_holders(); }); }) {}

// The rest is for the copies that a request has on its way, the servers, and the heap's gaps.
void MemoryWarden::configure(const Settings& settings) {
  budget_.set_limit(static_cast<std::int64_t>(
      settings.max_client_memory ? *settings.max_client_memory : environment_.memory_limit() / 3));
}

void MemoryWarden::find_holders() {
  const auto holders = std::make_shared<std::vector<MemoryHolder>>();
  visit_clients_(
      [holders](const Client& client) {
        if (client.memory() > 0) holders->push_back({client.id(), client.memory()});
      },
      [this, holders] { drop(choose_to_drop(std::move(*holders), budget_.limit())); });
}

void MemoryWarden::drop(const std::vector<MemoryHolder>& holders) {
  std::map<std::uint64_t, Refusal> errors;
  for (const auto& [client, bytes] : holders) {
    errors[client] = {std::string(sqlstate::kOutOfMemory),
                      fmt::format("out of memory: the pooler's clients hold more than "
                                  "max_client_memory ({} kB), and this one holds most ({} kB)",
                                  budget_.limit() >> 10, bytes >> 10)};
  }
  dropped_ += errors.size();
  visit_clients_(
      [errors = std::move(errors)](Client& client) {
        const auto error = errors.find(client.id());
        if (error == errors.end() || client.memory() == 0) return;
        client.refuse(error->second);
        if (client.is_closed()) client.in.clear();
      },
      [this] {
        budget_.settle();
        visit_clients_(
            [](Client& client) {
              if (!client.is_closed()) client.advance();
            },
            [] {});
      });
}

}  // namespace cistern
