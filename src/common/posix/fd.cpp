#include "common/posix/fd.h"

#include <unistd.h>

#include <cerrno>

namespace cistern {

void Fd::reset(int fd) {
  const int old = std::exchange(fd_, fd);
  if (old < 0) return;
  const int error = errno;
  ::close(old);
  errno = error;
}

}  // namespace cistern
