#pragma once

#include <algorithm>
#include <array>
#include <utility>

namespace cistern {

// A cap on the server connections of a pool, a database, a user or a host. Connections count from
// before they open until after they close. One thread owns all quotas and permits.
struct Quota {
  int cap = 0;  // 0 is unlimited
  int used = 0;
  int closing = 0;
  int listeners = 0;  // pools under this quota that keep a connection for LISTEN

  bool has_room(int extra = 0) const { return cap == 0 || used < cap + extra; }
  // How many open connections are over the cap, which a reload may have lowered.
  int excess(int extra = 0) const { return cap == 0 ? 0 : used - closing - cap - extra; }
  // Listeners leave two connections for transactions, or one under a cap of 2.
  bool allows_listeners(int count) const { return cap == 0 || count <= cap - (cap > 2 ? 2 : 1); }
};

// The right to one server connection, under the pool's, the database's, the user's and the host's
// quotas.
class Permit {
 public:
  using Quotas = std::array<Quota*, 4>;

  Permit() = default;
  // The quotas must outlive the permit.
  explicit Permit(const Quotas& quotas) : quotas_(quotas) { change(&Quota::used, 1); }
  Permit(Permit&& other) noexcept
      : quotas_(std::exchange(other.quotas_, {})), closing_(other.closing_) {}
  Permit& operator=(Permit&& other) noexcept {
    std::swap(quotas_, other.quotas_);
    std::swap(closing_, other.closing_);
    return *this;
  }
  ~Permit() {
    change(&Quota::used, -1);
    if (closing_) change(&Quota::closing, -1);
  }

  bool counts_in(const Quota& quota) const { return std::ranges::count(quotas_, &quota) > 0; }
  void begin_closing() {
    if (!std::exchange(closing_, true)) change(&Quota::closing, 1);
  }

 private:
  void change(int Quota::* count, int by) {
    for (Quota* quota : quotas_) {
      if (quota != nullptr) quota->*count += by;
    }
  }

  Quotas quotas_{};
  bool closing_ = false;
};

}  // namespace cistern
