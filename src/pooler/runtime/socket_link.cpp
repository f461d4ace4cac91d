#include "pooler/runtime/socket_link.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <cstring>
#include <filesystem>
#include <thread>

namespace cistern {
namespace {

// A header is one of these, and then the size of what follows, low byte first.
constexpr char kFrameMark = 'P';
constexpr char kSocketsMark =
    'M';  // nothing follows: it only carries descriptors for the next frame
constexpr std::size_t kLinkHeaderSize = 9;
constexpr std::size_t kMostAttached = 253;  // Linux's SCM_MAX_FD

struct Ancillary {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostAttached * sizeof(int))> bytes{};
};

std::string link_header(char mark, std::uint64_t size) {
  std::string header(1, mark);
  for (; header.size() < kLinkHeaderSize; size >>= 8) header += static_cast<char>(size);
  return header;
}

bool send_all(int socket, std::string_view bytes, std::span<const Fd> attached) {
  static_assert(sizeof(Fd) == sizeof(int));
  while (!bytes.empty()) {
    iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    Ancillary ancillary;
    if (!attached.empty()) {
      message.msg_control = ancillary.bytes.data();
      message.msg_controllen = CMSG_SPACE(attached.size_bytes());
      cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights->cmsg_len = CMSG_LEN(attached.size_bytes());
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::ranges::transform(attached, reinterpret_cast<int*>(CMSG_DATA(rights)), &Fd::get);
    }
    const ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    if (count < 0) return false;
    bytes.remove_prefix(count);
    attached = {};
  }
  return true;
}

}  // namespace

void SocketLink::start(Receiver& receiver) {
  auto on_frame = lifetime_.guard(
      [&receiver](Frame frame) { receiver.on_frame(frame.bytes, std::move(frame.sockets)); });
  auto on_end =
      lifetime_.guard([&receiver](const std::string& reason) { receiver.on_link_ended(reason); });
  // Detached, as the process may exit at any moment. The destructor waits for their last words.
  std::thread([this] { write_frames(); }).detach();
  std::thread([this, on_frame, on_end] {
    auto frame = read_frame();
    for (; frame; frame = read_frame()) control_.callback(on_frame)(std::move(*frame));
    control_.callback(on_end)(frame.error());
    const std::lock_guard lock(mutex_);
    read_ = true;
    changed_.notify_all();
  }).detach();
}

SocketLink::~SocketLink() {
  end_output();
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(100), [this] { return written_; });
  shutdown(socket_.get(), SHUT_RDWR);
  changed_.wait(lock, [this] { return written_ && read_; });
}

void SocketLink::send(std::string frame, std::vector<Fd> sockets) {
  const std::lock_guard lock(mutex_);
  unsent_.push_back({std::move(frame), std::move(sockets)});
  changed_.notify_all();
}

void SocketLink::end_output() {
  const std::lock_guard lock(mutex_);
  ending_ = true;
  changed_.notify_all();
}

// After a failure the reader finds the end, and frames are only dropped, which closes their
// sockets.
void SocketLink::write_frames() {
  bool works = true;
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return ending_ || !unsent_.empty(); });
    if (unsent_.empty()) break;
    std::deque<Frame> frames = std::exchange(unsent_, {});
    lock.unlock();
    for (; !frames.empty(); frames.pop_front()) works = works && write(frames.front());
    if (!works) shutdown(socket_.get(), SHUT_WR);
    lock.lock();
  }
  shutdown(socket_.get(), SHUT_WR);
  written_ = true;
  changed_.notify_all();
}

bool SocketLink::write(const Frame& frame) {
  std::span<const Fd> sockets = frame.sockets;
  for (; sockets.size() > kMostAttached; sockets = sockets.subspan(kMostAttached)) {
    if (!send_all(socket_.get(), link_header(kSocketsMark, 0), sockets.first(kMostAttached)))
      return false;
  }
  return send_all(socket_.get(), link_header(kFrameMark, frame.bytes.size()) + frame.bytes,
                  sockets);
}

std::expected<SocketLink::Frame, std::string> SocketLink::read_frame() {
  Frame frame;
  auto header = read(kLinkHeaderSize, frame.sockets);
  while (header && header->front() == kSocketsMark) header = read(kLinkHeaderSize, frame.sockets);
  if (!header) return std::unexpected(header.error());
  if (header->front() != kFrameMark) {
    return std::unexpected(
        "the other process has another hand-over format, as Cistern 0.1 does; restart instead");
  }
  std::uint64_t size = 0;
  for (std::size_t i = kLinkHeaderSize - 1; i > 0; --i)
    size = size << 8 | static_cast<unsigned char>((*header)[i]);
  auto body = read(size, frame.sockets);
  if (!body) return std::unexpected(body.error());
  frame.bytes = std::move(*body);
  return frame;
}

// Memory grows with what arrives, not with what a header claims. Descriptors that this process has
// no room for are dropped by the kernel, and the frame that names them is found damaged.
std::expected<std::string, std::string> SocketLink::read(std::size_t size,
                                                         std::vector<Fd>& sockets) {
  constexpr std::size_t kStep = 256 << 10;
  std::string bytes;
  while (bytes.size() < size) {
    const std::size_t had = bytes.size();
    bytes.resize(had + std::min(size - had, kStep));
    iovec part{&bytes[had], bytes.size() - had};
    Ancillary ancillary;
    msghdr message{.msg_iov = &part,
                   .msg_iovlen = 1,
                   .msg_control = ancillary.bytes.data(),
                   .msg_controllen = ancillary.bytes.size()};
    const ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC));
    if (count <= 0) return std::unexpected("the other process has gone");
    bytes.resize(had + count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
      for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        sockets.emplace_back(fd);
      }
    }
  }
  return bytes;
}

Fd SocketLink::prepare(LooseSocket& socket, bool is_server) {
  KernelLoop::deregister(socket);
  if (!socket.cipher) return std::move(socket.fd);
  return relays_.add(
      {std::move(socket.fd), std::move(socket.cipher), std::exchange(socket.sealed, {})},
      is_server ? TlsRelay::Peer::Server : TlsRelay::Peer::Client);
}

bool SocketLink::has_descriptors(std::size_t count) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  std::error_code unreadable;
  const std::filesystem::directory_iterator open("/proc/self/fd", unreadable);
  return unreadable != std::errc::too_many_files_open &&
         std::distance(open, {}) + count <= limit.rlim_cur;
}

}  // namespace cistern
