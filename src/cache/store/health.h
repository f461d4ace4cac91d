// What has gone wrong. Faults happen where nothing can be logged, so they wait here for a process
// that can.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "cache/store/key.h"

namespace cistern::cache {

enum class Fault { Read, Write, Checksum, Stale, Temp, Suspended };
inline constexpr std::array kFaults = {Fault::Read,  Fault::Write, Fault::Checksum,
                                       Fault::Stale, Fault::Temp,  Fault::Suspended};

struct FaultReport {
  int error = 0;  // An errno value, where one applies.
  PageKey key;
};

// Lives in zeroed shared memory.
class Health {
 public:
  // This many I/O errors of one kind in a row take the disk out of use.
  static constexpr uint32_t kErrorsToSuspend = 16;

  void record(Fault fault, const FaultReport& report);
  // Ends a run of errors of this kind.
  void record_success(Fault fault);

  uint64_t count(Fault fault) const { return of(fault).count; }
  bool suspended() const { return suspended_; }

  // The first fault of a kind, once.
  std::optional<FaultReport> take_report(Fault fault);

  // Puts the disk back in use, and has the next fault of each kind reported.
  void resume();
  void reset_counts();

 private:
  enum class Stage { None, Recording, Waiting, Reported };

  struct Record {
    std::atomic<uint64_t> count;
    std::atomic<uint32_t> in_a_row;
    std::atomic<Stage> stage;
    FaultReport first;
  };

  Record& of(Fault fault) { return records_[static_cast<size_t>(fault)]; }
  const Record& of(Fault fault) const { return records_[static_cast<size_t>(fault)]; }

  std::array<Record, kFaults.size()> records_;
  std::atomic<bool> suspended_;
};

}  // namespace cistern::cache
