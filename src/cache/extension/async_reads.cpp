#include "cache/extension/async_reads.h"

#include "cache/extension/runtime.h"
// Last, as it asks.
#include "cache/extension/server.h"

#if PG_MAJORVERSION_NUM >= 18
extern "C" {
#include <storage/aio_internal.h>
}
#endif

namespace cistern::cache {

#if PG_MAJORVERSION_NUM >= 18
namespace {

const IoMethodOps* server_method = nullptr;
IoMethodOps wrapped_method;

bool keep_back(const PgAioHandle* io) {
  // 18 makes no asynchronous writes. If it ever did, they would have to pass through the hooks.
  if (io->op != PGAIO_OP_READV) return true;

  const auto& read = io->op_data.read;
  size_t length = 0;
  for (const iovec& part : std::span(&pgaio_ctl->iovecs[io->iovec_off], read.iov_length)) {
    length += part.iov_len;
  }
  const auto reader = io_method == IOMETHOD_WORKER ? AsyncReader::Worker : AsyncReader::Kernel;
  return runtime()->calls.divert_read(read.fd, static_cast<off_t>(read.offset), length, reader);
}

bool needs_synchronous_execution(PgAioHandle* io) {
  const auto asked = server_method->needs_synchronous_execution;
  if (asked != nullptr && asked(io)) return true;
  if (!keep_back(io)) return false;
  // Without the flag, another process that needs these pages would wait on the ring for ever.
  io->flags |= PGAIO_HF_SYNCHRONOUS;
  return true;
}

int submit(uint16 count, PgAioHandle** ios) {
  runtime()->host.set_submitting(true);
  const int submitted = server_method->submit(count, ios);
  runtime()->host.set_submitting(false);
  return submitted;
}

}  // namespace

void attach_to_async_reads() {
  if (pgaio_method_ops == &wrapped_method) return;
  server_method = pgaio_method_ops;
  wrapped_method = *server_method;
  wrapped_method.needs_synchronous_execution = needs_synchronous_execution;
  wrapped_method.submit = submit;
  pgaio_method_ops = &wrapped_method;
}
#else
void attach_to_async_reads() {}
#endif

}  // namespace cistern::cache
