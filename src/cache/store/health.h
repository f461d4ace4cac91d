// What has gone wrong. Faults happen where nothing can be logged, so they wait here for a process
// that can.
#pragma once

#include <array>
#include <atomic>
#include <optional>

#include "cache/store/key.h"
#include "cache/store/system.h"

namespace cistern::cache {

enum class Fault { Read, Write, Checksum, Stale, Temp, Suspended };
inline constexpr std::array kFaults = {Fault::Read,  Fault::Write, Fault::Checksum,
                                       Fault::Stale, Fault::Temp,  Fault::Suspended};

// Why the disk is out of use. One that was slow or hung is tried again; errors need a reset.
enum class Suspension { None, Errors, Slow, Hung };

const char* describe(Suspension reason);

struct FaultReport {
  int error = 0;  // An errno value, where one applies.
  PageKey key;
};

// Lives in zeroed shared memory.
class Health {
 public:
  // This many I/O errors of one kind in a row take the disk out of use.
  static constexpr uint32_t kErrorsToSuspend = 16;
  // The longest wait for the disk, and the most time that it may cost queries beyond storage's.
  static constexpr Clock::duration kPatience = std::chrono::seconds(2);
  // How many processes may wait for a disk that has gone quiet.
  static constexpr uint32_t kMostStalled = 4;

  void record(Fault fault, const FaultReport& report);
  // Ends a run of errors of this kind.
  void record_success(Fault fault);

  uint64_t count(Fault fault) const { return of(fault).count; }

  Suspension suspension() const { return suspension_; }
  bool suspended() const { return suspension() != Suspension::None; }
  uint64_t suspensions() const { return suspensions_; }
  void suspend(Suspension reason);
  // Puts the disk back in use, unless it gave errors.
  void retry();

  // Whether one more process should wait for the disk. This also finds a disk hung under processes
  // that cannot stop waiting.
  bool may_wait(Clock::time_point now);
  void begin_wait(Clock::time_point now);
  void end_wait(Clock::time_point now);
  // Only while no other process is running.
  void forget_waits() { waiting_ = 0; }

  // Takes how much longer a read took than storage would have, which is mostly less than zero.
  void note_excess(Clock::duration excess, Clock::time_point now);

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
  std::atomic<Suspension> suspension_;
  std::atomic<uint64_t> suspensions_;
  std::atomic<Clock::duration> debt_;  // The excess that quicker reads have not made up for.
  std::atomic<Clock::time_point> in_debt_since_;
  alignas(64) std::atomic<uint32_t> waiting_;
  std::atomic<Clock::time_point> last_answer_;
};

}  // namespace cistern::cache
