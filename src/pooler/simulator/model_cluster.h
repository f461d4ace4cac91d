#pragma once

#include <deque>

#include "pooler/simulator/model_session.h"
#include "pooler/simulator/socket.h"

namespace cistern::simulator {

struct ModelHost {
  enum class Health : std::uint8_t { Up, Stopped, Unreachable };

  Health health = Health::Up;
  bool standby = true;
  std::uint32_t timeline = 1;
};

// A server's process: a ModelSession that takes time, and can be cancelled and killed.
class Backend final : public Socket {
 public:
  Backend(World& world, std::string name, const ModelHost& its_host)
      : Socket(world, std::move(name)), host(its_host) {}

  // As in PostgreSQL, this hits whatever is running when it arrives, and is lost on an idle one.
  void cancel() { session_.set_cancelled(has_request()); }
  // With a FATAL error, or without a word.
  void kill();
  void wake();

  const ModelSql& sql() const { return session_.sql(); }
  // Whether it is between transactions, and will stay so and silent when `on_its_way` has arrived.
  bool at_rest(std::string_view on_its_way) const;

  const ModelHost& host;

 private:
  void on_data(std::string_view bytes) override;
  void on_closed() override {}
  void on_drained() override { wake(); }
  bool has_request() const;
  bool can_work() const;
  void work();

  ModelSession session_;
  Buffer in_;
  Buffer unsent_;
  bool working_ = false;
};

// A primary and its standbys.
class ModelCluster {
 public:
  explicit ModelCluster(World& world);

  const std::vector<ModelHost>& hosts() const { return hosts_; }
  Backend& connect(std::size_t host);
  int open_backends() const;

  void kill_a_backend();
  // Stops or isolates the primary for a while, and may promote a standby meanwhile. The old primary
  // comes back as a standby, or still believing that it is the primary.
  void fail_primary();

 private:
  void promote();
  void recover(ModelHost& host);

  World& world_;
  std::vector<ModelHost> hosts_;
  ModelHost* primary_;
  std::deque<Backend> backends_;
};

}  // namespace cistern::simulator
