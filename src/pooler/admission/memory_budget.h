#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "pooler/session/session.h"

namespace cistern {

// The memory that all clients hold together. Any thread may use it.
class MemoryBudget {
 public:
  // `on_overdrawn` is called once when the sum grows past the limit, and then not until `settle`.
  explicit MemoryBudget(std::function<void()> on_overdrawn)
      : on_overdrawn_(std::move(on_overdrawn)) {}

  // 0 is unlimited.
  void set_limit(std::int64_t bytes) { limit_ = bytes; }
  std::int64_t limit() const { return limit_; }
  std::int64_t used() const { return used_; }

  void add(std::int64_t bytes);
  bool is_overdrawn() const { return overdrawn_.load(std::memory_order_relaxed); }
  void settle() { overdrawn_ = false; }

 private:
  std::function<void()> on_overdrawn_;
  std::atomic<std::int64_t> limit_{0};
  std::atomic<std::int64_t> used_{0};
  std::atomic<bool> overdrawn_{false};
};

// What one client is charged with. Only its MemoryAccount changes it.
struct MemoryCharge {
  std::int64_t bytes = 0;
  // Its statement_bytes when they were last looked through, and how much of that others share.
  std::uint32_t statements_seen = 0;
  std::uint32_t shared = 0;
};

// One worker's part of the budget. It passes on only larger changes, so that a query writes to
// nothing that other threads use.
class MemoryAccount {
 public:
  explicit MemoryAccount(MemoryBudget& budget) : budget_(budget) {}

  const MemoryBudget& budget() const { return budget_; }
  // Charges a client with its session's state and with `buffered` bytes, in place of the last.
  void charge(MemoryCharge& charge, const ClientSession& session, std::size_t buffered);
  void release(MemoryCharge& charge) { set(charge, 0); }

 private:
  void set(MemoryCharge& charge, std::int64_t bytes);

  MemoryBudget& budget_;
  std::int64_t unreported_ = 0;
};

struct MemoryHolder {
  std::uint64_t client = 0;
  std::int64_t bytes = 0;

  bool operator==(const MemoryHolder&) const = default;
};

// The largest holders, as many as must go for the rest to be within the limit.
std::vector<MemoryHolder> choose_to_drop(std::vector<MemoryHolder> holders, std::int64_t limit);

}  // namespace cistern
