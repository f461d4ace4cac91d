#pragma once

#include "pooler/backend/lender.h"
#include "pooler/backend/read_gate.h"
#include "pooler/backend/read_history.h"
#include "pooler/backend/shared_session.h"

namespace cistern {

// A client whose request is in a batch. Each call ends its part in that.
class SharedReader {
 public:
  // The replies to the first `request_size` bytes that it has buffered, without the ReadyForQuery.
  virtual void on_shared_reply(std::size_t request_size, std::string_view replies) = 0;
  // The batch will not answer after all.
  virtual void on_recalled() = 0;

 protected:
  ~SharedReader() = default;
};

// Short reads of several clients, sent down one server in one write.
//
// A reply reaches its client only once it is whole, and the client keeps its request until then. So
// at any moment a request can be dropped, or be recalled to run on a server of its own: that is
// what happens to a slow one and those behind it, and to all if the server is lost.
class SharedBatch final : Borrower, Alarm {
 public:
  // A statement that returns more is not one to queue behind.
  static constexpr std::size_t kLargeReply = 64 << 10;

  // A route's id, and a hash of the terms.
  using GroupKey = std::pair<std::uint64_t, std::uint64_t>;

  class Owner {
   public:
    // The batch was started, and no longer holds up the next of its group.
    virtual void on_landed(GroupKey group) = 0;
    // It can be opened again.
    virtual void on_finished(SharedBatch& batch, std::size_t answered) = 0;

   protected:
    ~Owner() = default;
  };

  // A reader's place in a batch. Destroying it drops the request.
  class Ticket {
   public:
    Ticket(SharedBatch& batch, std::size_t place) : batch_(&batch), place_(place) {}
    Ticket(Ticket&& other) noexcept
        : batch_(std::exchange(other.batch_, nullptr)), place_(other.place_) {}
    ~Ticket() {
      if (batch_ != nullptr) batch_->drop(place_);
    }

   private:
    SharedBatch* batch_;
    std::size_t place_;
  };

  struct Member {
    SharedReader* reader;  // null once answered, dropped or recalled
    std::size_t request_size;
    std::uint64_t history_key;
  };

  SharedBatch(Owner& owner, Lender& lender, ReadHistory& history)
      : owner_(owner), lender_(lender), worker_(lender.worker()), history_(history) {}

  // It runs on a server of `source`, which is `route` or one of its standbys.
  void open(const RoutePtr& route, const RoutePtr& source, const SharingTerms& terms,
            const Sharable& first);
  GroupKey group() const { return {source_->id, terms().hash()}; }
  const SharingTerms& terms() const { return session_.terms(); }
  Route& route() const { return *route_; }
  Congestion& congestion() const { return worker_.shard(*source_).congestion; }

  // `position` is what a standby must have replayed for it.
  Ticket add(const Member& member, const Sharable& read, std::uint64_t position);
  std::size_t size() const { return members_.size(); }
  bool is_worth_sending() const { return size() >= session_.fewest_members(); }

  // One of these two ends its gathering.
  void start();
  void dissolve();

 private:
  void drop(std::size_t place);
  void send_requests();
  void deliver_replies();
  void note_reply(const Member& member);
  void note_slow(const Member& member);
  void recall_from(std::size_t first);
  void release_server();
  void land();
  void abort(const char* reason);
  void finish();
  Time deadline() const;

  void on_server(Lease lease) override;
  void on_no_server(const Refusal& /*refusal*/) override { dissolve(); }
  void on_replies() override;
  void on_server_lost() override { abort("server conn crashed?"); }
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  Owner& owner_;
  Lender& lender_;
  Worker& worker_;
  ReadHistory& history_;
  RoutePtr route_;  // null while the batch is spare
  RoutePtr source_;
  std::uint64_t position_ = 0;
  std::optional<ServerRequest> request_;
  Lease lease_;
  SharedSession session_;
  std::vector<Member> members_;
  std::size_t answered_ = 0;
  std::size_t delivered_ = 0;  // of those, to a reader that was still there
  Buffer replies_;
  Time sent_at_;
  Time first_reply_at_;
  Time progress_at_;        // of the last reply
  Time served_at_;          // of the last reply that a client wanted
  bool in_flight_ = false;  // started, and counted against its group
  bool tainted_ = false;    // the server has shown state that none of its members had
};

}  // namespace cistern
