#include "pooler/runtime/tls_relay.h"

#include <poll.h>
#include <sys/socket.h>

namespace cistern {

// One socket of a tunnel. What it reads goes to the other, and so does the end of that: the pooler
// counts a server until it has closed its own side.
class TlsRelay::End final : public Stream {
 public:
  End(Fd socket, End& other, Task on_end)
      : Stream(std::move(socket), Pace::Bulk), other_(other), on_end_(std::move(on_end)) {}

  bool ended() const { return ended_; }
  bool detached() const { return detached_; }

  // Returns whether the other has been sent everything that this end will ever read.
  bool pass_on_end() {
    set_reading(!other_.congested());  // a failed write empties a backlog without `on_drained`
    if (!ended_ || other_.backlog() > 0) return false;
    if (!std::exchange(passed_on_, true)) shutdown(other_.fd(), SHUT_WR);
    return true;
  }

 private:
  void on_data(std::string_view bytes) override {
    other_.out().append(bytes);
    other_.flush();
    set_reading(!other_.congested());
  }
  void on_closed(int /*error*/) override {
    ended_ = true;
    other_.end_output();
    on_end_();
  }
  void on_drained() override { other_.set_reading(true); }
  void on_detached() override { detached_ = true; }

  End& other_;
  Task on_end_;
  bool ended_ = false;
  bool passed_on_ = false;
  bool detached_ = false;
};

class TlsRelay::Tunnel {
 public:
  Tunnel(TlsRelay& relay, LooseSocket secured, Peer peer, Fd plain)
      : relay_(relay),
        peer_(peer),
        outer_(std::move(secured.fd), inner_, [this] { begin_ending(); }),
        inner_(std::move(plain), outer_, [this] { on_pooler_done(); }) {
    outer_.out().append(secured.sealed);
    outer_.set_cipher(std::move(secured.cipher));
    outer_.attach(relay.loop_);
    inner_.attach(relay.loop_);
  }

  // Nothing reads the pooler's end while the peer takes no bytes, so its close must be looked for.
  void look_for_hang_up() {
    pollfd pooler{.fd = inner_.fd(), .events = POLLRDHUP};
    if (outer_.congested() && poll(&pooler, 1, 0) > 0) on_pooler_done();
  }

  // Returns whether it is over.
  bool go_on_ending() {
    if (abandoned_) return outer_.detached() && inner_.detached();
    const bool inward = outer_.pass_on_end();
    const bool outward = inner_.pass_on_end();
    const bool overdue = relay_.loop_.now() >= give_up_at_ || cut_off();
    if (overdue) {
      // What a server has not taken by now must not reach it when a partition heals.
      const linger none{.l_onoff = 1, .l_linger = 0};
      setsockopt(outer_.fd(), SOL_SOCKET, SO_LINGER, &none, sizeof none);
    }
    if ((inward && outward) || overdue) {
      abandoned_ = true;
      outer_.abandon();
      inner_.abandon();
    }
    return false;
  }

  std::list<Tunnel>::iterator place;

 private:
  void begin_ending() {
    if (!std::exchange(ending_, true)) relay_.ending_.push_back(this);
    relay_.set_alarm(relay_.loop_, relay_.loop_.now());
  }

  // The pooler says goodbye to a server by closing one direction, and cuts it off by closing both.
  bool cut_off() const {
    pollfd pooler{.fd = inner_.fd()};
    return peer_ == Peer::Server && !outer_.ended() && poll(&pooler, 1, 0) > 0;
  }

  void on_pooler_done() {
    constexpr auto kLinger = std::chrono::seconds(5);
    give_up_at_ = std::min(give_up_at_, relay_.loop_.now() + kLinger);
    begin_ending();
  }

  TlsRelay& relay_;
  Peer peer_;
  End outer_;
  End inner_;
  Time give_up_at_ = kNever;
  bool ending_ = false;
  bool abandoned_ = false;
};

TlsRelay::TlsRelay(std::unique_ptr<LoopThread> thread)
    : thread_(std::move(thread)), loop_(thread_->loop()) {}

TlsRelay::~TlsRelay() = default;

void TlsRelay::add(LooseSocket secured, Peer peer, Fd plain) {
  ++size_;
  loop_.post([this, secured = std::move(secured), peer, plain = std::move(plain)]() mutable {
    tunnels_.emplace_front(*this, std::move(secured), peer, std::move(plain));
    tunnels_.front().place = tunnels_.begin();
    set_alarm(loop_, next_look_);
  });
}

void TlsRelay::on_alarm() {
  using namespace std::literals;
  if (loop_.now() >= next_look_) {
    next_look_ = loop_.now() + 1s;
    for (Tunnel& tunnel : tunnels_) tunnel.look_for_hang_up();
  }
  std::erase_if(ending_, [this](Tunnel* tunnel) {
    if (!tunnel->go_on_ending()) return false;
    tunnels_.erase(tunnel->place);
    --size_;
    return true;
  });
  clear_alarm();
  set_alarm(loop_, ending_.empty() ? next_look_ : loop_.now() + 5ms);
}

Fd TlsRelays::add(LooseSocket secured, TlsRelay::Peer peer) {
  if (relays_.size() < most_threads_) {
    auto thread = LoopThread::start("tls relay", 0, IoBackend::Epoll);
    if (thread) relays_.push_back(std::make_unique<TlsRelay>(std::move(*thread)));
  }
  std::array<int, 2> pair{};
  if (relays_.empty() ||
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair.data()) != 0)
    return {};
  relays_[added_++ % relays_.size()]->add(std::move(secured), peer, Fd(pair[0]));
  return Fd(pair[1]);
}

int TlsRelays::size() const {
  int count = 0;
  for (const auto& relay : relays_) count += relay->size();
  return count;
}

}  // namespace cistern
