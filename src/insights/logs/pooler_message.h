#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "insights/logs/event.h"

namespace cistern::insights {

// Reads the messages of PgBouncer and Cistern, such as
// "C-0x55d5: shop/app@10.0.0.7:44040 login attempt: db=shop user=app tls=no".
class PoolerMessageReader {
 public:
  // Whether `message` starts as those about one client or server do.
  static bool names_socket(std::string_view message);

  Reading read(std::string_view message, Event& event);

 private:
  Reading read_closing(std::string_view reason, Event& event);
  Reading read_error(std::string_view reason, Event& event);

  // A failed login is logged as a closing, as an error or as both, by the pooler's settings.
  // These are the latest that closed, so that their errors are not counted again.
  std::array<std::uint64_t, 64> refused_{};
  std::size_t next_refused_ = 0;
};

}  // namespace cistern::insights
