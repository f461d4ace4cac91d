#include "pooler/upgrade/standstill.h"

#include <latch>

#include "pooler/proxy/audience.h"
#include "pooler/proxy/client.h"

namespace cistern {
namespace {

bool all_still(Worker& worker) {
  bool still = std::ranges::all_of(worker.servers(), &Server::still);
  worker.for_each_client([&](Client& client) { still &= client.is_closed() || client.still(); });
  return still;
}

void hold_streams(Worker& worker, bool held) {
  for (Server* server : worker.servers()) server->hold(held);
  worker.for_each_client([&](Client& client) { client.hold(held); });
}

// A pass may attach a server, so each begins by holding what is there now.
void bring_to_rest(Worker& worker) {
  const Time deadline = Clock::now() + std::chrono::seconds(1);
  do {
    hold_streams(worker, true);
    worker.loop().run_once(worker.now());
    // Notifications are handed over in their clients' queues.
    for (const auto& audience : std::vector(worker.busy_audiences())) audience->sort_all();
  } while (!all_still(worker) && worker.now() < deadline);
}

}  // namespace

struct Standstill::Meeting {
  explicit Meeting(int workers) : held(workers), standing(workers) {}

  void attend(Worker& worker) {
    bring_to_rest(worker);
    held.arrive_and_wait();
    bring_to_rest(worker);  // for the mail that the others sent before they stopped
    standing.count_down();
    over.wait();
    if (!diversion) return hold_streams(worker, false);
    diversion(worker.index());
    while (true) pause();
  }

  std::latch held;
  std::latch standing;
  std::latch over{1};
  std::function<void(int)> diversion;
};

Standstill::Standstill(Proxy& proxy)
    : proxy_(proxy), meeting_(std::make_shared<Meeting>(proxy.worker_count())) {
  for (int index = 0; index < proxy.worker_count(); ++index) {
    Worker& worker = proxy.worker(index);
    worker.between_passes([&worker, meeting = meeting_] { meeting->attend(worker); });
  }
  meeting_->standing.wait();
}

Standstill::~Standstill() {
  if (meeting_) meeting_->over.count_down();
}

bool Standstill::complete() const {
  for (int index = 0; index < proxy_.worker_count(); ++index) {
    Worker& worker = proxy_.worker(index);
    if (worker.loop().has_mail() || !all_still(worker)) return false;
  }
  return true;
}

void Standstill::divert(std::function<void(int)> task) {
  meeting_->diversion = std::move(task);
  std::exchange(meeting_, nullptr)->over.count_down();
}

}  // namespace cistern
