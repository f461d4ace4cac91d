#pragma once

#include <absl/container/flat_hash_map.h>

#include "pooler/backend/writer_position.h"
#include "pooler/pool/intrusive_list.h"
#include "pooler/routing/read_counts.h"

namespace cistern {

// Where a read may run: on a server of that route which has replayed up to `position`.
struct StandbyPass {
  RoutePtr standby;
  std::uint64_t position = 0;
  std::shared_ptr<void> slot;  // counts a transaction among the standby's, while it is held
};

// A client whose read is at a gate. It is out of the gate by the time of the call.
class StandbyReader {
 public:
  virtual void on_pass(std::expected<StandbyPass, WriterReason> pass) = 0;

 protected:
  ~StandbyReader() = default;
};

// Holds one worker's reads of one pool until a standby is fresh enough for them.
//
// A position that the writer gives after a read has arrived covers every commit that was
// acknowledged before it. One question serves all the reads that wait, so the writer's cost falls
// as the load rises. The standbys are then asked until one has replayed that far. One that takes
// too long is not waited for again until it has passed a trial.
class ReadGate final : Alarm {
 public:
  // A read's place at the gate. Destroying it gives the place up.
  struct Ticket {
    Ticket(StandbyReader& its_reader, ReadConsistency its_consistency, Time its_deadline,
           const Route* its_standby, bool begins_transaction)
        : reader(its_reader),
          consistency(its_consistency),
          deadline(its_deadline),
          only(its_standby),
          begins(begins_transaction) {}
    Ticket(const Ticket&) = delete;
    ~Ticket() { move_to(nullptr); }
    void move_to(IntrusiveList<Ticket>* other);

    StandbyReader& reader;
    const ReadConsistency consistency;
    const Time deadline;
    const Route* const only;  // the standby that has its transaction, if one has
    const bool begins;
    std::uint64_t position = 0;
    std::expected<StandbyPass, WriterReason> answer;
    IntrusiveList<Ticket>* list = nullptr;
    Ticket* list_before = nullptr;
    Ticket* list_after = nullptr;
  };

  // `on_disused` destroys it.
  ReadGate(Lender& lender, RoutePtr route, Task on_disused);

  // The reader is answered later, never inside this call.
  void enter(Ticket& ticket);

 private:
  struct Standby {
    Standbys::Member member;
    // What it is being asked until it has replayed, and since when.
    std::uint64_t target = 0;
    Time target_since;
    Time next_question;
    Time next_trial;
    bool asking = false;
    int passes = 0;  // in this pass of the loop
  };

  void on_alarm() override;
  void follow_standbys();
  void refuse(IntrusiveList<Ticket>& tickets, WriterReason reason, Time due_by = kNever);
  void answer(Ticket& ticket, std::expected<StandbyPass, WriterReason> pass);
  void sort_newcomers();
  void ask_writer();
  void on_writer_position(std::optional<std::uint64_t> position);
  void pass_reads();
  void ask(Standby& standby);
  Standby* choose(const Ticket& ticket);
  bool has_standby(const Ticket& ticket) const;
  bool is_worth_waiting(const Ticket& ticket);
  bool has_slot(const Route& standby) const;
  bool is_usable(const Standby& standby, const Ticket& ticket) const;
  bool is_behind(const Standby& standby) const;
  std::uint64_t replayed_by(const Standby& standby) const;
  void wake_at(Time when) { set_alarm(worker_.loop(), when); }

  Lender& lender_;
  Worker& worker_;
  const RoutePtr route_;
  Task on_disused_;
  std::shared_ptr<const Standbys> published_;
  std::vector<Standby> standbys_;
  std::size_t turn_ = 0;
  WriterPosition writer_;
  IntrusiveList<Ticket> arrived_;
  IntrusiveList<Ticket> unasked_;  // for the writer's next position
  IntrusiveList<Ticket> asked_;    // for the one that it has been asked
  IntrusiveList<Ticket> waiting_;  // for a standby
  IntrusiveList<Ticket> answered_;
  bool wants_trial_ = false;
  Time next_writer_question_;
  Time used_at_;
  Lifetime lifetime_;
};

// One worker's.
class ReadGates {
 public:
  explicit ReadGates(Lender& lender) : lender_(lender) {}
  ReadGate& of(const RoutePtr& route);

 private:
  Lender& lender_;
  absl::flat_hash_map<std::uint64_t, std::unique_ptr<ReadGate>> gates_;
};

// Whether a standby's server gives the answers of the writer's, as far as its defaults decide.
bool answers_alike(const Server& server, const Route& home);

// Whether what a server is running may wait without end for a lock that the writer has released.
// Nothing announces that, so ask again after each kStrandedAfter.
bool is_stranded(const Server& server, Time now);
inline constexpr Duration kStrandedAfter = std::chrono::seconds(1);

}  // namespace cistern
