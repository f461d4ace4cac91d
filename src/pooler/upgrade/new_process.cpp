#include "pooler/upgrade/new_process.h"

#include <csignal>

#include "pooler/log/control.h"
#include "pooler/log/log.h"
#include "pooler/upgrade/restorer.h"
#include "pooler/upgrade/standstill.h"

namespace cistern {
namespace {

template <typename T>
T or_give_up(Handover::Result<T> result, UpgradeChannel& channel) {
  if (!result) {
    std::ignore = channel.say(UpgradeChannel::Word::Refusal, result.error());
    log_fatal("cannot take over: {}", result.error());
    flush_log();
    _exit(1);
  }
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

// Signals are blocked, and read only by a process that serves. Whoever interrupts a slow upgrade
// wants to end that, not the pooler.
Handover::Result<> check_not_interrupted() {
  sigset_t pending;
  sigpending(&pending);
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM}) {
    if (sigismember(&pending, signal) == 1)
      return std::unexpected("the new process was told to stop");
  }
  return {};
}

}  // namespace

Fd take_over(Proxy& proxy, UpgradeChannel& channel) {
  using Word = UpgradeChannel::Word;
  // If this fails, the old process has hung up, and its reason is there to be heard.
  std::ignore = channel.say(Word::Hello, std::to_string(kHandoverVersion));
  const std::string envelope = or_give_up(channel.hear(Word::State), channel);
  Handover::Restorer restorer(proxy, std::move(channel.sockets));
  {
    const Standstill standstill(proxy);
    or_give_up(restorer.restore(envelope), channel);
    or_give_up(check_not_interrupted(), channel);
    or_give_up(channel.say(Word::Ready), channel);
    or_give_up(channel.await(Word::Go), channel);
  }
  log_info("took over {} clients and {} servers", restorer.client_count(),
           proxy.supervisor().count_servers({}));
  return restorer.open();
}

}  // namespace cistern
