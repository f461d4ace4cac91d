#pragma once

#include "pooler/proxy/worker.h"
#include "pooler/session/short_read.h"

namespace cistern {

// Short reads of several clients, sent down one server in one write.
//
// A reply reaches its client only once it is whole, and the client keeps its request until then. So
// at any moment a request can be dropped, or be recalled to run on a server of its own: that is
// what happens to those behind a slow one, and to all if the server is lost.
class SharedBatch final : Borrower, Alarm {
 public:
  explicit SharedBatch(SharedPipelines& owner, Worker& worker) : owner_(owner), worker_(worker) {}

  // The client has gone or has cancelled, and gets nothing more from this batch.
  void drop(const Client& client);

 private:
  friend class SharedPipelines;

  // The clients of one pool that have the same settings, and have been told the same of them.
  using GroupKey = std::pair<const Route*, std::uint64_t>;

  struct Member {
    Client* client;  // null once answered, dropped or recalled
    std::size_t request_size;
    std::uint64_t standing_key;
  };

  void open(GroupKey group, const std::shared_ptr<Route>& route, const ClientSession& first);
  void add(Client& client, const ShortRead& read, std::uint64_t standing_key);
  std::string_view name_for(const std::shared_ptr<Statement>& statement);
  void start();
  void send_requests();
  void deliver_replies();
  void pass_on_fatal_error();
  void recall_from(std::size_t first);
  void release_server();
  void abort(const char* reason);
  void finish();

  void on_server(Server& server) override;
  void on_no_server(const Refusal& refusal) override;
  void on_replies() override;
  void on_server_lost() override { abort("server conn crashed?"); }
  void describe_link(ConnectionInfo& server) override;
  void on_alarm() override;

  SharedPipelines& owner_;
  Worker& worker_;
  GroupKey group_;
  std::shared_ptr<Route> route_;  // null while the batch is spare
  Server* server_ = nullptr;
  ClientSession session_;
  SessionRules rules_;
  std::vector<Member> members_;
  std::size_t answered_ = 0;
  Buffer requests_;
  Buffer replies_;
  Duration work_{};         // what its requests are expected to take
  Time progress_at_;        // of the last reply
  Time served_at_;          // of the last reply that a client wanted
  bool in_flight_ = false;  // started, and counted against its group
  bool tainted_ = false;    // the server has shown state that none of its members had
};

// One worker's batches, and what it has learnt of which statements are fast.
class SharedPipelines {
 public:
  explicit SharedPipelines(Worker& worker) : worker_(worker) {}

  static std::uint64_t standing_key(const Route& route, const ShortRead& read) {
    return read.fingerprint ^ reinterpret_cast<std::uintptr_t>(&route);
  }
  // Notes how a short read fared on a server of its own.
  void observe(std::uint64_t standing_key, Duration took, std::size_t reply_bytes);

  // The batch that will carry the request, or null if it must have a server of its own.
  SharedBatch* join(Client& client, const std::shared_ptr<Route>& route,
                    const ClientSession& session, const ShortRead& read);
  // Starts the batches that this pass of the loop has gathered.
  void dispatch();

  // The reads that batches have answered.
  std::uint64_t reads() const { return reads_; }

 private:
  friend class SharedBatch;

  struct Group {
    SharedBatch* gathering = nullptr;
    int in_flight = 0;
  };

  void land(SharedBatch& batch);

  Worker& worker_;
  Standings standings_;
  absl::flat_hash_map<SharedBatch::GroupKey, Group> groups_;
  std::vector<SharedBatch*> gathered_;
  std::vector<std::unique_ptr<SharedBatch>> batches_;
  std::vector<SharedBatch*> spare_;
  std::uint64_t reads_ = 0;
};

}  // namespace cistern
