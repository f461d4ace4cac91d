#include "pooler/simulator/simulated_environment.h"

#include "pooler/backend/access.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;
using Health = ModelHost::Health;

DialError unreachable(const ModelHost& host) {
  return {{std::string(sqlstate::kConnectionFailure), "connect failed"},
          host.health == Health::Stopped ? Fault::Restarting : Fault::Unreachable};
}

Address address_of(std::uint16_t port) {
  return Address::from(std::array<std::uint8_t, 4>{10, 0, 0, 1}, port);
}

std::shared_ptr<const Defaults> server_defaults(const DialPlan& plan, Time now) {
  static const Parameters common = [] {
    Parameters all;
    all.set("application_name", "");
    all.set("client_encoding", "UTF8");
    all.set("server_encoding", "UTF8");
    all.set("server_version", fmt::format("{}.0", kModelVersion));
    all.set("standard_conforming_strings", "on");
    return all;
  }();
  Parameters reported = common;
  reported.set("session_authorization", plan.user);
  return std::make_shared<Defaults>(
      Defaults{.reported = std::move(reported),
               .fingerprint = AccessRow{}.fingerprint(),
               .has_plpgsql = true,
               .access = {.checkable = true, .asked_at = now, .epoch = plan.access_epoch},
               .answer_settings = 1,
               .reads_committed = true,
               .has_usual_wal_pages = true});
}

class ModelProbe final : public HostProbe {
 public:
  ModelProbe(World& world, ModelCluster& cluster, const std::function<bool()>& in_charge)
      : world_(world), cluster_(cluster), in_charge_(in_charge) {}

  bool needs_login() const override { return port_ == 0; }

  void check(ConfigPtr config, std::vector<DialPlan> logins, HostQuestions /*questions*/,
             Callback<std::expected<HostAnswer, DialError>> done) override {
    if (!logins.empty()) port_ = logins.front().port;
    if (port_ == 0) {
      const DialError no_user{
          {std::string(sqlstate::kConnectionFailure), "there is no user to log in as"},
          Fault::Rejected};
      return world_.within(
          1ms, [no_user, done = std::move(done)]() mutable { done(std::unexpected(no_user)); });
    }
    world_.count(Count::HostChecks);
    const ModelHost seen = cluster_.host_at(port_);
    const Duration delay = seen.health == Health::Unreachable ? config->settings.host_check_timeout
                                                              : Duration(world_.between(0, 4000));
    world_.after(delay, [&cluster = cluster_, &in_charge = in_charge_, seen, port = port_,
                         done = std::move(done)]() mutable {
      if (seen.health != Health::Up) return done(std::unexpected(unreachable(seen)));
      if (!seen.standby && in_charge()) cluster.note_seen(seen.timeline);
      done(HostAnswer{{.standby = seen.standby,
                       .system = 1,
                       .timeline = seen.timeline,
                       .position = seen.position(),
                       .timeline_is_live = true},
                      address_of(port),
                      kMaxConnections});
    });
  }

 private:
  World& world_;
  ModelCluster& cluster_;
  const std::function<bool()>& in_charge_;
  std::uint16_t port_ = 0;
};

}  // namespace

SimulatedEnvironment::SimulatedEnvironment(World& world, Network& network, ModelCluster& cluster)
    : world_(world), network_(network), cluster_(cluster) {
  for (int count = world.between(1, world.pace.most_workers); count > 0; --count) {
    loops_.push_back(
        &workers_.emplace_back(world, network, static_cast<int>(workers_.size()), keeps_reads_));
  }
}

void SimulatedEnvironment::fill_random(std::span<char> bytes) {
  for (char& byte : bytes) byte = static_cast<char>(world_.between(0, 255));
}

void SimulatedEnvironment::run_aside(Helper /*helper*/, Task work) {
  ++backlog_;
  world_.within(2ms, [this, work = std::move(work)]() mutable {
    work();
    --backlog_;
  });
}

void SimulatedEnvironment::after_logged(Task then) {
  world_.one_in(2) ? then() : world_.within(500us, std::move(then));
}

void SimulatedEnvironment::close(Fd socket) {
  if (auto* backend = dynamic_cast<Backend*>(&network_.at(socket.get()).peer()))
    backend->written_off = true;
  network_.close(std::move(socket));
}

void SimulatedEnvironment::dial(DialPlan plan, Callback<DialResult> done) {
  const bool hangs = cluster_.host_at(plan.port).health == Health::Unreachable;
  const Duration delay = hangs ? plan.timeout : Duration(world_.between(0, 3000));
  world_.after(delay, [this, hangs, plan = std::move(plan), done = std::move(done)]() mutable {
    done(hangs ? std::unexpected(unreachable({Health::Unreachable})) : connect(plan));
  });
}

DialResult SimulatedEnvironment::connect(const DialPlan& plan) {
  const ModelHost& host = cluster_.host_at(plan.port);
  if (host.health != Health::Up || plan.abandoned.stop_requested())
    return std::unexpected(unreachable(host));
  if (!plan.host_check && host.standby != (plan.database.target() == TargetSessionAttrs::Standby))
    return std::unexpected(unreachable({Health::Stopped}));
  Backend& backend = cluster_.connect(host, plan.database.dbname, plan.user);
  Fd fd = network_.connect(backend);
  network_.at(fd.get()).on_write = [&cluster = cluster_, &host] { cluster.check_not_fenced(host); };
  Buffer key;
  Writer(key, '\0').u32(backend.pid).u32(0);
  return OpenedServer{.fd = std::move(fd),
                      .identity = {.id = plan.id,
                                   .endpoint = {plan.host, address_of(plan.port)},
                                   .cancel_key = std::string(key.view().substr(4)),
                                   .defaults = server_defaults(plan, world_.now()),
                                   .connected_at = world_.now()},
                      .max_connections = plan.ask_max_connections ? kMaxConnections : 0};
}

// One that gets no answer in time may yet arrive.
void SimulatedEnvironment::cancel_query(const ServerIdentity& server, ConfigPtr config,
                                        Callback<bool> done) {
  Backend& backend = cluster_.backend(Reader(server.cancel_key).u32());
  world_.count(Count::CancelsAtServer);
  if (backend.host.health == Health::Unreachable) {
    return world_.after(config->settings.cancel_wait_timeout,
                        [done = std::move(done)]() mutable { done(false); });
  }
  world_.within(3ms, [this, &backend, done = std::move(done)]() mutable {
    backend.cancel();
    world_.within(1ms, [done = std::move(done)]() mutable { done(true); });
  });
}

void SimulatedEnvironment::hang_up(Departure departure, ConfigPtr /*config*/, Task done) {
  Backend& backend = cluster_.backend(Reader(departure.identity.cancel_key).u32());
  world_.note(backend.name(), "is being closed");
  Descriptor& descriptor = network_.at(departure.socket.fd.get());
  if (departure.says_goodbye && !descriptor.closed())
    write_empty(descriptor.out(), frontend::kTerminate);
  network_.close(std::move(departure.socket.fd));
  await_close(backend, world_.now() + 2s, std::move(done));
}

void SimulatedEnvironment::await_close(Backend& backend, Time give_up_at, Task done) {
  world_.within(2ms, [this, &backend, give_up_at, done = std::move(done)]() mutable {
    backend.closed() || world_.now() >= give_up_at
        ? done()
        : await_close(backend, give_up_at, std::move(done));
  });
}

void SimulatedEnvironment::cut_off(int socket) {
  Descriptor& descriptor = network_.at(socket);
  world_.count(Count::ServersCutOff);
  static_cast<Backend&>(descriptor.peer()).written_off = true;
  descriptor.abort();
  if (descriptor.on_event) descriptor.on_event();
}

std::shared_ptr<HostProbe> SimulatedEnvironment::make_host_probe() {
  return std::make_shared<ModelProbe>(world_, cluster_, is_in_charge);
}

}  // namespace cistern::simulator
