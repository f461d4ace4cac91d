#include "pooler/upgrade/relay.h"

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
  Tunnel(TlsRelay& relay, Stream& secured, Peer peer, Fd plain)
      : relay_(relay),
        peer_(peer),
        outer_(secured.take_fd(), inner_, [this] { begin_ending(); }),
        inner_(std::move(plain), outer_, [this] { on_pooler_done(); }) {
    outer_.out().swap(secured.staged());
    outer_.set_cipher(secured.take_cipher());
    outer_.attach(*relay.loop_);
    inner_.attach(*relay.loop_);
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
    const bool overdue = relay_.loop_->now() >= give_up_at_ || cut_off();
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
  }

  // The pooler says goodbye to a server by closing one direction, and cuts it off by closing both.
  bool cut_off() const {
    pollfd pooler{.fd = inner_.fd()};
    return peer_ == Peer::Server && !outer_.ended() && poll(&pooler, 1, 0) > 0;
  }

  void on_pooler_done() {
    constexpr auto kLinger = std::chrono::seconds(5);
    give_up_at_ = std::min(give_up_at_, relay_.loop_->now() + kLinger);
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

TlsRelay::TlsRelay(std::unique_ptr<Loop> loop) : loop_(std::move(loop)) {}

TlsRelay::~TlsRelay() = default;

void TlsRelay::add(Stream& secured, Peer peer, Fd plain) {
  tunnels_.emplace_front(*this, secured, peer, std::move(plain));
  tunnels_.front().place = tunnels_.begin();
}

void TlsRelay::run() {
  using namespace std::literals;
  Time next_look = loop_->now();
  while (!tunnels_.empty()) {
    loop_->run_once(ending_.empty() ? next_look : loop_->now() + 5ms);
    if (loop_->now() >= next_look) {
      next_look = loop_->now() + 1s;
      for (Tunnel& tunnel : tunnels_) tunnel.look_for_hang_up();
    }
    std::erase_if(ending_, [this](Tunnel* tunnel) {
      if (!tunnel->go_on_ending()) return false;
      tunnels_.erase(tunnel->place);
      return true;
    });
  }
}

}  // namespace cistern
