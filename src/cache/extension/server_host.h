// The server, as the file hooks see it.
#pragma once

#include "cache/intercept/host.h"

namespace cistern::cache {

class ServerHost final : public Host {
 public:
  // For shmem_request_hook, and then each run of shmem_startup_hook.
  static void request_wait_event();
  void register_wait_event();

  // Brackets the submission of asynchronous reads, which may fall back to making them here.
  void set_submitting(bool submitting) { submitting_ = submitting; }

  Lsn redo_pointer() override;
  bool verifying() override;
  uint64_t temp_limit() override;
  Store::Writer writer() override;
  void wake_filler() override;
  bool reading_for_others() override;
  void count_for_statement(const Usage& usage) override;
  void count_for_file(const Fork& fork, const Usage& usage) override;
  void begin_tier_wait() override;
  void end_tier_wait() override;

 private:
  uint32_t wait_event_ = 0;
  uint32_t interrupted_wait_event_ = 0;
  bool submitting_ = false;
};

}  // namespace cistern::cache
