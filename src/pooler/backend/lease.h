#pragma once

#include "pooler/backend/server.h"

namespace cistern {

// The use of one server, on the worker that it is attached to. A server has one lease at a time,
// and is closed if that is dropped: only a holder who says so has left it fit for another client.
class Lease {
 public:
  Lease() = default;
  explicit Lease(Server& server) : server_(&server) {}
  Lease(Lease&& other) noexcept : server_(std::exchange(other.server_, nullptr)) {}
  Lease& operator=(Lease&& other) noexcept {
    CHECK(server_ == nullptr);
    server_ = std::exchange(other.server_, nullptr);
    return *this;
  }
  ~Lease() {
    if (server_ != nullptr) close("its borrower has gone");
  }

  explicit operator bool() const { return server_ != nullptr; }
  Server& operator*() const { return *server_; }
  Server* operator->() const { return server_; }
  Link& link() const { return server_->link(); }

  // Each of these ends the lease. A reason is static text.

  // Gives a server that is at rest to the next waiter, perhaps inside this call, or to its pool.
  void release();
  // Gives back a server that was never linked.
  void put_back() { take().leave(); }
  void close(const char* reason) { take().leave_to_close(reason); }
  // For a live upgrade. `done` follows once nothing of the server is left in the kernel.
  void take_out(Task done) { take().leave_frozen(std::move(done)); }

 private:
  Server& take() {
    CHECK(server_ != nullptr);
    return *std::exchange(server_, nullptr);
  }

  Server* server_ = nullptr;
};

// Why a server is closed after Link::Result::Kind::Resend.
inline constexpr const char* kNotRestored =
    "one client's state could not be exchanged for the next's";

}  // namespace cistern
