#pragma once

#include <algorithm>

#include "pooler/wire/time.h"

namespace cistern {

// How long a pool's short reads have lately waited, for a server and then for a CPU. Time that they
// would spend waiting anyway can be spent behind one another in a batch, and no more should be.
class Congestion {
 public:
  // On an idle server, a read that takes longer is not one to queue behind.
  static constexpr Duration kSlowRead = std::chrono::milliseconds(5);

  // `at_server` is how much longer than at its best the read then took.
  void note(Duration for_server, Duration at_server) {
    follow_median(for_server_, for_server);
    follow_median(at_server_, at_server);
  }

  // How much work a batch may hold.
  Duration batch_work() const { return std::clamp(waiting(), kLeastWork, kSlowRead); }
  // Whether reads wait so long that a batch may as well wait to fill.
  bool is_heavy() const { return waiting() > 2 * kLeastWork; }

  // How long a batch may go without a reply, and without a server.
  Duration patience() const { return std::min(kSlowRead + 2 * at_server_, 10 * kSlowRead); }
  Duration longest_wait() const { return std::min(kSlowRead + 2 * for_server_, 100 * kSlowRead); }

 private:
  // About what it costs to send as many small reads one by one.
  static constexpr Duration kLeastWork = std::chrono::microseconds(200);

  // A mean would let a few slow statements pass for a crowded server.
  static void follow_median(Duration& median, Duration sample) {
    const Duration step = median / 16 + Duration(8);
    median = std::clamp(sample, median - step, median + step);
  }
  Duration waiting() const { return for_server_ + at_server_; }

  Duration for_server_{};
  Duration at_server_{};
};

}  // namespace cistern
