#include "pooler/net/dns_query.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <poll.h>

#include <algorithm>

#include "pooler/net/resolver.h"

namespace cistern {
namespace {

// c-ares must be set up before any other thread starts.
const int kAresStatus = ares_library_init(ARES_LIB_INIT_ALL);

// A channel is not thread-safe, so each call has its own. Destroying it runs the callbacks of
// unanswered queries, so their results must outlive it.
class AresChannel {
 public:
  explicit AresChannel(const DnsSource& source) {
    if (status_ != ARES_SUCCESS) return;
    ares_options options{};
    options.sock_state_cb = on_socket_state;
    options.sock_state_cb_data = this;
    options.resolvconf_path = const_cast<char*>(source.resolv_conf.c_str());
    const int mask =
        ARES_OPT_SOCK_STATE_CB | (source.resolv_conf.empty() ? 0 : ARES_OPT_RESOLVCONF);
    status_ = ares_init_options(&channel_, &options, mask);
    if (status_ == ARES_SUCCESS && !source.name_servers.empty()) {
      status_ = ares_set_servers_ports_csv(channel_, source.name_servers.c_str());
    }
  }
  AresChannel(const AresChannel&) = delete;
  ~AresChannel() {
    if (channel_ != nullptr) ares_destroy(channel_);
  }

  ares_channel get() const { return channel_; }
  int status() const { return status_; }

  // Until no query is left, or the deadline.
  void run(Time deadline) {
    using namespace std::chrono;
    timeval storage{};
    while (const timeval* retry = ares_timeout(channel_, nullptr, &storage)) {
      const Time now = Clock::now();
      if (now >= deadline) return;
      const auto wait = std::min<Clock::duration>(
          deadline - now, seconds(retry->tv_sec) + microseconds(retry->tv_usec));
      std::vector<pollfd> polled = sockets_;  // processing changes the original
      poll(polled.data(), polled.size(), ceil<milliseconds>(wait).count());
      for (const pollfd& entry : polled) {
        const bool readable = (entry.revents & (POLLIN | POLLERR | POLLHUP)) != 0;
        const bool writable = (entry.revents & POLLOUT) != 0;
        ares_process_fd(channel_, readable ? entry.fd : ARES_SOCKET_BAD,
                        writable ? entry.fd : ARES_SOCKET_BAD);
      }
      ares_process_fd(channel_, ARES_SOCKET_BAD, ARES_SOCKET_BAD);  // timeouts
    }
  }

 private:
  static void on_socket_state(void* self, ares_socket_t fd, int readable, int writable) {
    std::vector<pollfd>& sockets = static_cast<AresChannel*>(self)->sockets_;
    std::erase_if(sockets, [&](const pollfd& entry) { return entry.fd == fd; });
    const auto events =
        static_cast<short>((readable != 0 ? POLLIN : 0) | (writable != 0 ? POLLOUT : 0));
    if (events != 0) sockets.push_back({.fd = fd, .events = events});
  }

  ares_channel channel_ = nullptr;
  int status_ = kAresStatus;
  std::vector<pollfd> sockets_;
};

std::vector<Address> distinct_addresses(const ares_addrinfo& found) {
  std::vector<Address> addresses;
  for (const ares_addrinfo_node* node = found.nodes; node != nullptr; node = node->ai_next) {
    const Address address = Address::from(node->ai_addr).with_port(0);
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
  }
  // Name servers shuffle their answers, and the cache's rotation needs a steady order.
  std::ranges::sort(addresses, [](const Address& a, const Address& b) {
    if (a.family() != b.family()) return a.family() < b.family();
    return std::ranges::lexicographical_compare(a.bytes(), b.bytes());
  });
  return addresses;
}

void on_addresses(void* result, int status, int /*timeouts*/, ares_addrinfo* found) {
  DnsAnswer& answer = *static_cast<DnsAnswer*>(result);
  if (found != nullptr) {
    answer.addresses = distinct_addresses(*found);
    ares_freeaddrinfo(found);
  }
  if (status == ARES_EDESTRUCTION) return;
  if (status == ARES_SUCCESS && answer.addresses.empty()) status = ARES_ENODATA;
  answer.error = ares_strerror(status);
  switch (status) {
    case ARES_SUCCESS: answer.kind = DnsAnswer::Kind::Found; break;
    case ARES_ENOTFOUND:
    case ARES_ENODATA:
    case ARES_EBADNAME: answer.kind = DnsAnswer::Kind::NoSuchName; break;
    default: answer.kind = DnsAnswer::Kind::Failed;
  }
}

void on_soa(void* result, int status, int /*timeouts*/, unsigned char* reply, int size) {
  ares_soa_reply* soa = nullptr;
  if (status != ARES_SUCCESS || ares_parse_soa_reply(reply, size, &soa) != ARES_SUCCESS) return;
  *static_cast<std::optional<std::uint32_t>*>(result) = soa->serial;
  ares_free_data(soa);
}

}  // namespace

std::vector<DnsAnswer> query_hosts(const DnsSource& source, std::span<const std::string> names,
                                   Time deadline) {
  std::vector<DnsAnswer> answers(names.size());
  if (!names.empty()) {
    AresChannel channel(source);
    const ares_addrinfo_hints hints{
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (channel.status() == ARES_SUCCESS) {
        ares_getaddrinfo(channel.get(), names[i].c_str(), nullptr, &hints, on_addresses,
                         &answers[i]);
      } else {
        on_addresses(&answers[i], channel.status(), 0, nullptr);
      }
    }
    if (channel.status() == ARES_SUCCESS) channel.run(deadline);
  }
  return answers;
}

std::vector<std::optional<std::uint32_t>> query_serials(const DnsSource& source,
                                                        std::span<const std::string> zones,
                                                        Time deadline) {
  std::vector<std::optional<std::uint32_t>> serials(zones.size());
  if (zones.empty()) return serials;
  if (AresChannel channel(source); channel.status() == ARES_SUCCESS) {
    for (std::size_t i = 0; i < zones.size(); ++i) {
      ares_query(channel.get(), zones[i].c_str(), ns_c_in, ns_t_soa, on_soa, &serials[i]);
    }
    channel.run(deadline);
  }
  return serials;
}

std::string dns_library_version() { return std::string("c-ares ") + ares_version(nullptr); }

}  // namespace cistern
