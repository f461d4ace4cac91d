#include "pooler/kernel/kernel_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace cistern {

KernelLoop::KernelLoop(int index)
    : Loop(index, Clock::now()), doorbell_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  set_current(this);
}

void KernelLoop::wake() { eventfd_write(doorbell_.get(), 1); }

void KernelLoop::deregister(const LooseSocket& socket) {
  if (socket.registered_epoll < 0) return;
  epoll_ctl(socket.registered_epoll, EPOLL_CTL_DEL, socket.fd.get(), nullptr);
}

}  // namespace cistern
