#include "pooler/upgrade/channel.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <system_error>

#include "pooler/net/address.h"
#include "pooler/net/credentials.h"
#include "pooler/wire/hash.h"

namespace cistern {
namespace {

constexpr std::size_t kMostAttached = 253;  // Linux's SCM_MAX_FD
constexpr std::size_t kFrameHeader = 9;     // the word, then the body's size, low byte first

struct Ancillary {
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostAttached * sizeof(int))> bytes{};
};

std::string frame_header(UpgradeChannel::Word word, std::uint64_t size) {
  std::string header(1, static_cast<char>(word));
  for (; header.size() < kFrameHeader; size >>= 8) header += static_cast<char>(size);
  return header;
}

std::string channel_error(int error) {
  if (error == EAGAIN) return "the other process did not answer in time";
  if (error == EPIPE || error == ECONNRESET) return "the other process has gone";
  return std::generic_category().message(error);
}

// Every release must arrive at the same name.
std::string door_name(const Settings& settings) {
  std::string place = settings.unix_socket_dir;
  if (place.empty()) {
    place = fmt::format("{}", fmt::join(settings.listen_addr, ","));
  } else if (!place.starts_with('@')) {
    std::error_code unreachable;
    const auto real = std::filesystem::canonical(place, unreachable);
    if (!unreachable) place = real;
  }
  return fmt::format("@cistern-upgrade-{}-{}-{:016x}", settings.listen_port, settings.peer_id,
                     stable_hash(place));
}

// Anyone can bind an abstract name, and whoever supplies the state says who is logged in. Root
// trusts the configuration's owner, who decides that anyway.
bool may_supply_state(uid_t uid, const Settings& settings) {
  struct stat file{};
  return uid == geteuid() || uid == 0 ||
         (geteuid() == 0 && stat(settings.conffile.c_str(), &file) == 0 && file.st_uid == uid);
}

}  // namespace

UpgradeChannel::UpgradeChannel(Fd socket, Duration patience) : socket_(std::move(socket)) {
  const timeval limit{patience.count() / 1'000'000, patience.count() % 1'000'000};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

Handover::Result<> UpgradeChannel::say(Word word, std::string_view body) {
  if (auto sent = write(frame_header(word, body.size())); !sent) return sent;
  return write(body);
}

Handover::Result<> UpgradeChannel::send_sockets(std::span<const int> all) {
  while (!all.empty()) {
    const auto batch = all.first(std::min(all.size(), kMostAttached));
    if (auto sent = write(frame_header(Word::Sockets, 0), batch); !sent) return sent;
    all = all.subspan(batch.size());
  }
  return {};
}

Handover::Result<std::string> UpgradeChannel::hear(Word word) {
  while (true) {
    auto header = read(kFrameHeader);
    if (!header) return header;
    const auto heard = static_cast<Word>(header->front());
    if (heard == Word::Sockets) continue;
    if (heard != word && heard != Word::Refusal) {
      return std::unexpected("the other process does not follow the hand-over protocol");
    }
    std::uint64_t size = 0;
    for (std::size_t i = kFrameHeader - 1; i > 0; --i) {
      size = size << 8 | static_cast<unsigned char>((*header)[i]);
    }
    auto body = read(size);
    if (body && heard == Word::Refusal) return std::unexpected(std::move(*body));
    return body;
  }
}

Handover::Result<std::string> UpgradeChannel::await(Word word) {
  const timeval unlimited{};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &unlimited, sizeof unlimited);
  return hear(word);
}

void UpgradeChannel::await_close() { std::ignore = read(1); }

Handover::Result<> UpgradeChannel::write(std::string_view bytes, std::span<const int> attached) {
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
      std::memcpy(CMSG_DATA(rights), attached.data(), attached.size_bytes());
    }
    const ssize_t count = TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
    if (count < 0) return std::unexpected(channel_error(errno));
    bytes.remove_prefix(count);
    attached = {};
  }
  return {};
}

// Memory grows with what arrives, not with what a header claims.
Handover::Result<std::string> UpgradeChannel::read(std::size_t size) {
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
    if (count <= 0) return std::unexpected(channel_error(count == 0 ? EPIPE : errno));
    bytes.resize(had + count);
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&message)) {
      for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
        int fd = -1;
        std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
        sockets.emplace_back(fd);
      }
    }
    if ((message.msg_flags & MSG_CTRUNC) != 0) {
      sockets.clear();  // Reporting the failure may need a descriptor.
      return std::unexpected("the new process ran out of descriptors; raise its ulimit -n");
    }
  }
  return bytes;
}

Handover::Result<Fd> open_door(const Settings& settings) {
  const std::string name = door_name(settings);
  const SocketAddress address = *unix_sockaddr(name);
  Fd door(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!door || bind(door.get(), address.get(), address.size) != 0 ||
      listen(door.get(), SOMAXCONN) != 0) {
    return std::unexpected(
        fmt::format("cannot listen on {}: {}", name, std::generic_category().message(errno)));
  }
  return door;
}

Handover::Result<Fd> knock(const Settings& settings) {
  const std::string name = door_name(settings);
  const SocketAddress address = *unix_sockaddr(name);
  Fd line(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!line || connect(line.get(), address.get(), address.size) != 0) {
    if (errno == ECONNREFUSED) return Fd();
    return std::unexpected(
        fmt::format("cannot connect to {}: {}", name, std::generic_category().message(errno)));
  }
  const auto peer = peer_credentials(line.get());
  if (!peer || !may_supply_state(peer->uid, settings)) {
    return std::unexpected("the running process is another user's; start this one as that user");
  }
  return line;
}

}  // namespace cistern
