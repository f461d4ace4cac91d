// Passes one descriptor's reads on to Demand, and those of a scan a few dozen at a time.
#pragma once

#include "cache/store/demand.h"

namespace cistern::cache {

// The miss curve samples a run of pages for little more than it takes for one.
class DemandBatch {
 public:
  explicit DemandBatch(Demand& demand) : demand_(demand) {}

  void note_read(const PageRun& run, Access access) {
    if (access == Access::Random) return demand_.note_read(run, access);
    if (run.first != scanned_.first + scanned_.count) {
      flush();
      scanned_.first = run.first;
    }
    scanned_.count += run.count;
    if (scanned_.count >= kPages) flush();
  }

  void flush() {
    if (scanned_.count > 0) demand_.note_read(std::exchange(scanned_, {}), Access::Scan);
  }

 private:
  static constexpr uint32_t kPages = 32;

  Demand& demand_;
  PageRun scanned_;
};

}  // namespace cistern::cache
