#pragma once

#include <memory>
#include <utility>

namespace cistern {

// Lets an object hand out callbacks that may outlive it. They must be called on its thread.
class Lifetime {
 public:
  Lifetime() = default;
  Lifetime(const Lifetime&) = delete;

  // Any thread may ask whether this has expired.
  std::weak_ptr<void> token() {
    if (!token_) token_ = std::make_shared<char>();
    return token_;
  }

  // Wraps `callback`, so that it does nothing once this has been destroyed.
  template <typename Callback>
  auto guard(Callback callback) {
    return [alive = token(), callback = std::move(callback)](auto&&... arguments) mutable {
      if (!alive.expired()) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }

 private:
  std::shared_ptr<void> token_;
};

}  // namespace cistern
