#include "pooler/upgrade/old_process.h"

#include <poll.h>
#include <sys/signalfd.h>

#include <charconv>
#include <csignal>

#include "pooler/log/log.h"
#include "pooler/net/credentials.h"
#include "pooler/process/systemd.h"
#include "pooler/upgrade/saver.h"

namespace cistern {
namespace {

using Word = UpgradeChannel::Word;

// Clients wait for this long if the new process hangs.
constexpr Duration kOldProcessPatience = std::chrono::seconds(5);

Handover::Result<> check_version(UpgradeChannel& channel) {
  const auto hello = channel.hear(Word::Hello);
  if (!hello) return std::unexpected(hello.error());
  unsigned version = 0;
  std::from_chars(hello->data(), hello->data() + hello->size(), version);
  if (version == kHandoverVersion) return {};
  return std::unexpected(
      fmt::format("the running process writes hand-over version {}, and the new one reads version "
                  "{}; restart instead",
                  kHandoverVersion, version));
}

}  // namespace

OldProcess::OldProcess(Proxy& proxy, Fd door) : proxy_(proxy), door_(std::move(door)) {
  if (door_) watch_door();
}

bool OldProcess::tend_door() {
  if (proxy_.shutting_down()) {
    if (door_) proxy_.control().unwatch(door_.get());
    door_.reset();
    return false;
  }
  if (!door_ && proxy_.now() - tried_at_ >= std::chrono::seconds(1)) {
    tried_at_ = proxy_.now();
    door_ = open_door(proxy_.runtime()->settings()).value_or(Fd());
    if (door_) watch_door();
  }
  return asked_;
}

void OldProcess::watch_door() {
  asked_ = false;
  proxy_.control().watch(door_.get(), [this] { asked_ = true; });
}

bool OldProcess::hand_over(Handover::Settler::Host host) {
  Fd line(accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  const auto peer = peer_credentials(line.get());
  if (peer) {
    UpgradeChannel channel(std::move(line), kOldProcessPatience);
    const Handover::Result<> done =
        peer->uid == geteuid() || peer->uid == 0
            ? hand_over_to(channel, peer->pid, std::move(host))
            : std::unexpected("only the running process's user or root may take over");
    if (done) return true;
    log_warning("process {} did not take over, so this one carries on: {}", peer->pid,
                done.error());
    std::ignore = channel.say(Word::Refusal, done.error());
  }
  watch_door();
  return false;
}

Handover::Result<> OldProcess::hand_over_to(UpgradeChannel& channel, pid_t pid,
                                            Handover::Settler::Host host) {
  if (auto readable = check_version(channel); !readable) return readable;
  log_info("handing over to process {}", pid);
  std::deque<TlsRelay> relays;
  while (std::cmp_less(relays.size(), proxy_.worker_count())) {
    auto loop = Loop::make_epoll();
    if (!loop) return std::unexpected("cannot use epoll: " + loop.error());
    relays.emplace_back(std::move(*loop));
  }

  Handover::Settler settler(proxy_, std::move(host));
  if (auto settled = settler.settle(); !settled) return settled;
  Handover::Saver saver(proxy_);
  const auto envelope = saver.save(door_);
  if (!envelope) return std::unexpected(envelope.error());
  if (auto sent = channel.send_sockets(saver.sockets()); !sent) return sent;
  if (auto sent = channel.say(Word::State, *envelope); !sent) return sent;
  if (const auto ready = channel.hear(Word::Ready); !ready) return std::unexpected(ready.error());
  if (auto told = channel.say(Word::Go); !told) return told;

  relays_ = std::move(relays);
  saver.fill(relays_);
  relaying_ = proxy_.worker_count();
  settler.divert([this](int index) {
    relays_[index].run();
    --relaying_;
  });
  log_info("handed over to process {} after a pause of {:.1f} ms; relaying {} TLS connections", pid,
           elapsed(settler.paused_at(), Clock::now()).count() / 1e3, saver.tls_connections());
  systemd::notify_main_pid(pid);
  saver.close_the_rest();
  door_.reset();
  channel.await_close();
  return {};
}

// The other signals are meant for the pooler, and may come here too, by name or by service.
void OldProcess::relay_to_the_end(const Fd& signals) {
  while (relaying_ > 0) {
    proxy_.control().discard_mail();  // a host check that was under way brings its connection
    pollfd pending{.fd = signals.get(), .events = POLLIN};
    signalfd_siginfo info{};
    if (poll(&pending, 1, 100) > 0 && read(signals.get(), &info, sizeof info) > 0 &&
        info.ssi_signo == SIGQUIT) {
      return log_info("got SIGQUIT, fast exit");
    }
  }
  if (!relays_.empty()) log_info("nothing is left to relay, exiting");
}

}  // namespace cistern
