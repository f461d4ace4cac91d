#pragma once

#include <deque>

#include "pooler/simulator/model_catalog.h"
#include "pooler/simulator/model_session.h"
#include "pooler/simulator/processors.h"
#include "pooler/simulator/socket.h"

namespace cistern::simulator {

constexpr int kModelVersion = 15;
constexpr int kMaxConnections = 10;  // as the hosts report it; they take any number

struct ModelHost {
  enum class Health : std::uint8_t { Up, Stopped, Unreachable };
  Health health = Health::Up;
  bool standby = true;
  std::uint32_t timeline = 1;
  std::uint16_t port = 0;
  int commits = 0;  // of the cluster's, those that it shows
  bool replay_paused = false;

  std::uint64_t position() const { return 0x1'0000'0100 + std::uint64_t{8192} * commits; }
};

// A server's process: a ModelSession that takes time, and can be cancelled and killed.
class Backend final : public Socket {
 public:
  Backend(World& world, std::uint32_t its_pid, const ModelHost& its_host,
          const ModelCatalog& catalog)
      : Socket(world, fmt::format("backend {} on port {}", its_pid, its_host.port)),
        pid(its_pid),
        host(its_host),
        catalog_(catalog) {}

  // As in PostgreSQL, this hits whatever is running when it arrives, and is lost on an idle one.
  void cancel() { session_.set_cancelled(has_request()); }
  // With a FATAL error, or without a word.
  void kill();
  void wake();
  const ModelSql& sql() const { return session_.sql(); }
  // It is passed on between two transactions, if the session listens.
  void notify(std::string_view channel, std::string_view payload);

  const std::uint32_t pid;
  const ModelHost& host;
  const bool for_reads = host.standby;  // and so of a pool of its own
  std::string database;
  std::string user;
  Processors* processors = nullptr;  // without them its work takes no time, after a random delay
  bool written_off = false;          // the pooler has cut it off, and need not count it

 private:
  void on_data(std::string_view bytes) override;
  void on_closed() override {}
  void on_drained() override { wake(); }
  bool has_request() const;
  bool can_work() const;
  void work();
  void work_on_core();
  void serve_request();
  bool answer_about_room(std::string_view sql);
  bool handle(const Message& request);
  bool answer_position(std::string_view sql);

  const ModelCatalog& catalog_;
  ModelSession session_;
  Buffer in_;
  Buffer unsent_;
  bool has_head_start_ = false;  // by its last request
  bool working_ = false;
};

// A primary and its standbys. It counts what the pooler opens against the limits.
class ModelCluster {
 public:
  explicit ModelCluster(World& world);

  const std::vector<ModelHost>& hosts() const { return hosts_; }
  const ModelHost& host_at(std::uint16_t port) const {
    return hosts_.at(port - hosts_.front().port);
  }
  Backend& backend(std::uint32_t pid) { return backends_.at(pid - 1); }
  int open_backends() const;

  // 0 is unlimited. A limit that has been lowered takes time to reach, so the highest yet counts.
  struct Limits {
    int pool = 0;
    int database = 0;
    int user = 0;
    int host = 0;
    int statements = 0;
  };
  void allow(const Limits& limits);
  Limits limits() const { return limits_.value_or(Limits{}); }
  void use(Processors processors) { processors_.emplace(std::move(processors)); }
  Backend& connect(const ModelHost& host, std::string database, std::string user);

  // Commits a notification on the one channel, in every database. They are numbered from 1.
  void notify();
  int notifications() const { return notifications_; }
  // Commits a row on a direct connection. Standbys replay it after a while. A read of the table
  // `ledger` gives the number of rows that its host shows.
  void commit();
  // Rises with each promotion.
  std::uint32_t timeline() const { return primary_->timeline; }
  // The commits that a read which is sent now must show, unless a later promotion loses them. None
  // after a promotion that the pooler has yet to see, as an old primary may still answer.
  int owed_commits() const;
  // Whether the number was drawn by a transaction whose server was lost before it ended.
  bool has_lost_draw(std::string_view number) const;
  void pause_replay();
  void change_catalog() { catalog_.touch(); }

  // A host check has shown the pooler a primary on this timeline.
  void note_seen(std::uint32_t timeline) { timelines_seen_.emplace(timeline, world_.now()); }
  void check_not_fenced(const ModelHost& host) const;

  void kill_a_backend();
  // Stops or isolates the primary for a while, and may promote a standby meanwhile. The old primary
  // comes back as a standby, or still believing that it is the primary.
  void fail_primary();

 private:
  void check_limits(const Backend& added) const;
  void replay(ModelHost& standby, int commits);
  void promote();
  void recover(ModelHost& host);

  World& world_;
  std::vector<ModelHost> hosts_;
  ModelHost* primary_;
  ModelCatalog catalog_{world_};
  std::deque<Backend> backends_;
  std::optional<Processors> processors_;
  std::optional<Limits> limits_;
  std::map<std::uint32_t, Time> timelines_seen_;
  int notifications_ = 0;
  bool has_failed_ = false;
};

constexpr std::string_view kChannel = "news";

}  // namespace cistern::simulator
