#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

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
  enum class Mention : std::uint8_t { None, Closing, Error };

  Reading read_closing(std::string_view reason, Event& event);
  Reading read_error(std::string_view reason, Event& event);
  bool is_second_mention(std::uint64_t session, Mention mention);

  // A failed login is logged as a closing, as an error or as both, by the pooler's settings, and
  // an export may list either first. These are the latest that have had one line.
  std::array<std::pair<std::uint64_t, Mention>, 64> refused_{};
  std::size_t next_refused_ = 0;
};

}  // namespace cistern::insights
