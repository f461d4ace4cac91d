#include "pooler/admission/memory_budget.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace cistern {
namespace {

// Clients that have prepared the same text hold one copy of it between them.
std::size_t shared_bytes(const ClientSession& session) {
  std::size_t bytes = 0;
  for (const auto& [name, statement] : session.statements) {
    const std::size_t size = statement->definition->size();
    // The other of the first two is the server that it was prepared on.
    bytes += size - size / std::max(statement->definition.use_count() - 1, 1L);
  }
  return bytes;
}

std::uint32_t narrowed(std::size_t bytes) {
  return static_cast<std::uint32_t>(std::min<std::size_t>(bytes, UINT32_MAX));
}

}  // namespace

void MemoryBudget::add(std::int64_t bytes) {
  const std::int64_t used = used_ += bytes;
  const std::int64_t limit = limit_;
  if (bytes > 0 && limit > 0 && used > limit && !overdrawn_.exchange(true)) on_overdrawn_();
}

void MemoryAccount::charge(MemoryCharge& charge, const ClientSession& session,
                           std::size_t buffered) {
  const std::int64_t seen = charge.statements_seen;
  if (std::abs(narrowed(session.statement_bytes) - seen) > seen / 8) {
    charge.statements_seen = narrowed(session.statement_bytes);
    charge.shared = narrowed(shared_bytes(session));
  }
  const std::size_t held = buffered + session.state_bytes() + session.unnamed.size();
  set(charge, static_cast<std::int64_t>(held - std::min<std::size_t>(charge.shared, held)));
}

void MemoryAccount::set(MemoryCharge& charge, std::int64_t bytes) {
  constexpr std::int64_t kWorthReporting = 64 << 10;
  unreported_ += bytes - std::exchange(charge.bytes, bytes);
  if (std::abs(unreported_) >= kWorthReporting) budget_.add(std::exchange(unreported_, 0));
}

std::vector<MemoryHolder> choose_to_drop(std::vector<MemoryHolder> holders, std::int64_t limit) {
  std::ranges::sort(holders, std::greater(),
                    [](const MemoryHolder& each) { return std::pair(each.bytes, each.client); });
  std::int64_t kept = 0;
  while (!holders.empty() && (limit == 0 || (kept += holders.back().bytes) <= limit))
    holders.pop_back();
  return holders;
}

}  // namespace cistern
