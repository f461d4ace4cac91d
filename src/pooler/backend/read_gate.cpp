#include "pooler/backend/read_gate.h"

#include <algorithm>

namespace cistern {
namespace {

using namespace std::chrono_literals;

constexpr Duration kBetweenTrials = 100ms;
constexpr Duration kDisused = 2s;
// After a question that served several reads, the next waits this long for each, to serve more.
constexpr Duration kPausePerRead = 60us;
constexpr Duration kLongestPause = 1500us;

std::shared_ptr<void> take_slot(const RoutePtr& standby) {
  ++standby->slots;
  return {nullptr, [standby](void*) { --standby->slots; }};
}

}  // namespace

void ReadGate::Ticket::move_to(IntrusiveList<Ticket>* other) {
  if (list != nullptr) list->remove(*this);
  list = other;
  if (list != nullptr) list->push_back(*this);
}

ReadGate::ReadGate(Lender& lender, RoutePtr route, Task on_disused)
    : lender_(lender),
      worker_(lender.worker()),
      route_(std::move(route)),
      on_disused_(std::move(on_disused)),
      writer_(lender, *route_) {}

void ReadGate::enter(Ticket& ticket) {
  ticket.move_to(&arrived_);
  used_at_ = worker_.now();
  wake_at(used_at_);
}

void ReadGate::on_alarm() {
  const Time now = worker_.now();
  // Not every read asks the writer, and only a server there shows what the standbys' must be like.
  if (!arrived_.empty() && !route_->has_servers) route_->wants_successor = true;
  follow_standbys();
  sort_newcomers();
  refuse(unasked_, WriterReason::NoPosition, now);
  refuse(asked_, WriterReason::NoPosition, now);
  pass_reads();
  for (Standby& standby : standbys_) ask(standby);
  ask_writer();
  // A reader's next request may come back here at once, and so goes to another list.
  while (Ticket* ticket = answered_.front()) {
    ticket->move_to(nullptr);
    ticket->reader.on_pass(std::move(ticket->answer));
  }
  bool waits = !arrived_.empty();
  for (const auto* tickets : {&unasked_, &asked_, &waiting_}) {
    for (const Ticket* each = tickets->front(); each != nullptr; each = each->list_after)
      wake_at(each->deadline);
    waits |= !tickets->empty();
  }
  if (!waits && now >= used_at_ + kDisused) return std::exchange(on_disused_, nullptr)();
  wake_at(std::max(used_at_ + kDisused, now + kBetweenTrials));
}

// Positions on two timelines cannot be compared.
void ReadGate::follow_standbys() {
  const std::shared_ptr<const Standbys> before = published_;
  route_->refresh(published_);
  if (published_ == before) return;
  const bool same_history = before && before->timeline == published_->timeline;
  std::vector<Standby> kept;
  for (const Standbys::Member& member : published_->fit) {
    const auto known =
        std::ranges::find(standbys_, member.route, [](auto& it) { return it.member.route; });
    const bool goes_on = known != standbys_.end() && same_history;
    kept.push_back(
        goes_on ? *known
                : Standby{.member = member, .asking = known != standbys_.end() && known->asking});
    if (!goes_on) worker_.shard(*member.route).replayed = {};
  }
  standbys_ = std::move(kept);
  if (same_history) return;
  writer_.forget();
  refuse(asked_, WriterReason::NoPosition);
  refuse(waiting_, WriterReason::NoPosition);
}

void ReadGate::answer(Ticket& ticket, std::expected<StandbyPass, WriterReason> pass) {
  ticket.answer = std::move(pass);
  ticket.move_to(&answered_);
}

void ReadGate::refuse(IntrusiveList<Ticket>& tickets, WriterReason reason, Time due_by) {
  for (Ticket* next = tickets.front(); Ticket* ticket = next;) {
    next = ticket->list_after;
    if (ticket->deadline <= due_by) answer(*ticket, std::unexpected(reason));
  }
}

void ReadGate::sort_newcomers() {
  while (Ticket* ticket = arrived_.front()) {
    std::optional<std::uint64_t> known;
    if (ticket->consistency == ReadConsistency::Eventual) known = 0;
    if (ticket->consistency == ReadConsistency::Instance) known = writer_.covering_own_commits();
    const bool needs_position = known != 0;
    if (!has_standby(*ticket)) {
      answer(*ticket, std::unexpected(WriterReason::NoStandby));
    } else if (needs_position && published_->timeline == 0) {
      answer(*ticket, std::unexpected(WriterReason::NoPosition));
    } else if (known) {
      ticket->position = *known;
      ticket->move_to(&waiting_);
    } else if (is_worth_waiting(*ticket)) {
      ticket->move_to(&unasked_);
    } else {
      answer(*ticket, std::unexpected(WriterReason::Behind));
    }
    const auto is_due = [&](const Standby& each) {
      return is_behind(each) && each.target == 0 && worker_.now() >= each.next_trial;
    };
    wants_trial_ |= needs_position && std::ranges::any_of(standbys_, is_due);
  }
}

void ReadGate::ask_writer() {
  if (writer_.asking() || (unasked_.empty() && !wants_trial_)) return;
  if (worker_.now() < next_writer_question_) return wake_at(next_writer_question_);
  const auto others = static_cast<std::int64_t>(std::max<std::size_t>(unasked_.size(), 1) - 1);
  next_writer_question_ = worker_.now() + std::min(kPausePerRead * others, kLongestPause);
  wants_trial_ = false;
  while (Ticket* ticket = unasked_.front()) ticket->move_to(&asked_);
  writer_.ask(published_->timeline, [this, timeline = published_->timeline](auto position) {
    on_writer_position(timeline == published_->timeline ? position : std::nullopt);
  });
}

void ReadGate::on_writer_position(std::optional<std::uint64_t> position) {
  const Time now = worker_.now();
  wake_at(now);
  if (!position) {
    writer_.forget();
    return refuse(asked_, WriterReason::NoPosition);
  }
  while (Ticket* ticket = asked_.front()) {
    ticket->position = *position;
    ticket->move_to(&waiting_);
  }
  for (Standby& standby : standbys_) {
    if (standby.target != 0 || (is_behind(standby) && now < standby.next_trial)) continue;
    standby.target = *position;
    standby.target_since = now;
  }
}

// That outlasts the gate, or reads that come seldom would each wait.
bool ReadGate::is_behind(const Standby& standby) const {
  return worker_.shard(*standby.member.route).behind;
}

std::uint64_t ReadGate::replayed_by(const Standby& standby) const {
  return worker_.shard(*standby.member.route).replayed.position;
}

// Transactions keep their servers while they wait here, so they must leave one for the questions.
bool ReadGate::has_slot(const Route& standby) const {
  const int size = worker_.shard(*route_).settings.pool_size;
  return size == 0 || standby.slots < std::max(size - 1, 1);
}

bool ReadGate::is_usable(const Standby& standby, const Ticket& ticket) const {
  const Route& route = *standby.member.route;
  if (ticket.only != nullptr) return ticket.only == &route;
  return !route.failure(worker_.now()) && (!ticket.begins || has_slot(route));
}

bool ReadGate::has_standby(const Ticket& ticket) const {
  return std::ranges::any_of(standbys_, [&](auto& each) { return is_usable(each, ticket); });
}

bool ReadGate::is_worth_waiting(const Ticket& ticket) {
  return std::ranges::any_of(
      standbys_, [&](auto& each) { return !is_behind(each) && is_usable(each, ticket); });
}

// The one with the least to do, and among those the next in turn.
ReadGate::Standby* ReadGate::choose(const Ticket& ticket) {
  Standby* best = nullptr;
  int least = 0;
  ++turn_;
  for (std::size_t i = 0; i < standbys_.size(); ++i) {
    Standby& standby = standbys_[(turn_ + i) % standbys_.size()];
    if (!is_usable(standby, ticket) || replayed_by(standby) < ticket.position) continue;
    const int load = standby.member.busy->load(std::memory_order_relaxed) + standby.passes;
    if (best == nullptr || load < least) std::tie(best, least) = std::pair(&standby, load);
  }
  return best;
}

void ReadGate::pass_reads() {
  for (Standby& standby : standbys_) {
    standby.passes = 0;
    if (standby.target == 0) continue;
    const bool reached = replayed_by(standby) >= standby.target;
    if (!reached && worker_.now() < standby.target_since + worker_.settings().max_standby_wait)
      continue;
    worker_.shard(*standby.member.route).behind = !reached;
    standby.target = 0;
    standby.next_trial = worker_.now() + kBetweenTrials;
  }
  for (Ticket* next = waiting_.front(); Ticket* ticket = next;) {
    next = ticket->list_after;
    if (Standby* standby = choose(*ticket)) {
      ++standby->passes;
      const RoutePtr& route = standby->member.route;
      answer(*ticket,
             StandbyPass{route, ticket->position, ticket->begins ? take_slot(route) : nullptr});
    } else if (worker_.now() >= ticket->deadline || !is_worth_waiting(*ticket)) {
      answer(*ticket, std::unexpected(has_standby(*ticket) ? WriterReason::Behind
                                                           : WriterReason::NoStandby));
    }
  }
}

// Less and less often, the longer it takes.
void ReadGate::ask(Standby& standby) {
  const Time now = worker_.now();
  const Ticket* first = waiting_.front();
  if (standby.target == 0 && !is_behind(standby) && first != nullptr &&
      replayed_by(standby) < first->position) {
    standby.target = first->position;
    standby.target_since = now;
  }
  if (standby.target == 0) return;
  wake_at(standby.target_since + worker_.settings().max_standby_wait);
  if (standby.asking) return;
  if (now < standby.next_question) return wake_at(standby.next_question);
  standby.asking = true;
  ask_replay_position(
      lender_, standby.member.route, lifetime_.guard([this, route = standby.member.route] {
        const auto its =
            std::ranges::find(standbys_, route, [](auto& it) { return it.member.route; });
        if (its == standbys_.end()) return;
        const bool reached = replayed_by(*its) >= its->target;
        its->asking = false;
        its->next_question =
            worker_.now() + (reached ? 0us : 50us + elapsed(its->target_since, worker_.now()) / 4);
        wake_at(worker_.now());
      }));
}

ReadGate& ReadGates::of(const RoutePtr& route) {
  std::unique_ptr<ReadGate>& gate = gates_[route->id];
  if (!gate)
    gate = std::make_unique<ReadGate>(lender_, route, [this, id = route->id] { gates_.erase(id); });
  return *gate;
}

bool answers_alike(const Server& server, const Route& home) {
  return !server.route->is_outdated(server.identity.connected_at) &&
         server.identity.defaults->likeness() == home.likeness.load(std::memory_order_relaxed);
}

bool is_stranded(const Server& server, Time now) {
  return server.route->strands_reads.load(std::memory_order_relaxed) &&
         now >= server.last_request + kStrandedAfter;
}

}  // namespace cistern
