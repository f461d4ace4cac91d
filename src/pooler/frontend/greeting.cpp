#include "pooler/frontend/greeting.h"

#include "pooler/backend/access.h"

namespace cistern {
namespace {

// What a server would report with these settings, as far as can be told without asking it.
std::shared_ptr<const Parameters> guess_reported(const Defaults& defaults,
                                                 const Parameters& settings) {
  auto reported = std::make_shared<Parameters>(defaults.reported);
  defaults.reported.for_each([&](std::string_view name, std::string_view) {
    if (const auto value = settings.find(name)) reported->set(name, *value);
  });
  return reported;
}

// By the pgbouncer.* parameters, a driver can tell what works through the pooler.
void describe_pooler(const SessionRules& rules, Buffer& to_client) {
  // A driver takes 0 to mean that named statements do not work, but with tracking they always do.
  const int statements = std::max(rules.max_prepared_statements, rules.tracking ? 1 : 0);
  write_parameter_status(to_client, "pgbouncer.version", CISTERN_PGBOUNCER_VERSION);
  write_parameter_status(to_client, "pgbouncer.pool_mode", keyword(rules.mode));
  write_parameter_status(to_client, "pgbouncer.max_prepared_statements",
                         std::to_string(statements));
}

}  // namespace

void write_welcome(const Parameters& reported, const SessionRules* rules, const CancelKey& key,
                   std::string_view notice, Buffer& to_client) {
  reported.for_each([&](auto name, auto value) { write_parameter_status(to_client, name, value); });
  if (rules != nullptr) describe_pooler(*rules, to_client);
  Writer(to_client, backend::kBackendKeyData).bytes(key.bytes());
  if (!notice.empty()) write_notice(to_client, notice);
  write_ready(to_client, 'I');
}

Greeting::Greeting(LoginContext& login, RoutePtr route, Parameters wanted, bool by_password)
    : login_(login), worker_(login.worker), route_(std::move(route)), wanted_(std::move(wanted)) {
  if (!worker_.shard(*route_).rules.tracking) return;
  welcome_.by_password = by_password;
  if (needs_access_check(worker_, *route_, login.connected_at)) look_at_access();
}

Greeting::Greeting(LoginContext& login, RoutePtr route)
    : login_(login), worker_(login.worker), route_(std::move(route)), stage_(Stage::AwaitsServer) {
  auto take = login.resume([this](Lease lease, const Refusal& refusal) {
    if (!lease) return login_.refuse(refusal);
    const auto& defaults = lease->identity.defaults;
    welcome_.server = std::move(lease);
    finish({defaults, &defaults->reported});
  });
  // If the client has gone, dropping the lease closes the server.
  auto deliver = [&lender = login.lender, take = std::move(take)](Server* server,
                                                                  const Refusal& refusal) mutable {
    take(server != nullptr ? lender.adopt(*server) : Lease(), refusal);
  };
  login.lender.supervision().want_replication_server(
      route_, {login.startup.replication,
               replication_parameters(login.startup, login.settings().ignore_startup_parameters),
               login.token(), worker_.loop().callback(std::move(deliver))});
}

void Greeting::look_at_access() {
  Lease lease = login_.lender.try_borrow(*route_, true);
  welcome_.access_checked = static_cast<bool>(lease);
  if (!lease) return;
  stage_ = Stage::Working;
  check_access(std::move(lease), login_.resume([this] { stage_ = Stage::Ready; }));
}

std::optional<Welcome> Greeting::advance() {
  while (stage_ == Stage::Ready && !login_.rejection) find_settings();
  if (stage_ != Stage::Done || login_.rejection) return std::nullopt;
  return std::move(welcome_);
}

void Greeting::wait_for_server(bool urgent) {
  stage_ = Stage::AwaitsServer;
  login_.lender.borrow(request_.emplace(*route_, static_cast<Borrower&>(*this), began_at_), {},
                       urgent);
}

bool Greeting::may_get_server_soon() const {
  return worker_.shard(*route_).rules.mode != PoolMode::Session &&
         route_->pool.steady_since() != kNever;
}

void Greeting::linger() {
  constexpr auto kLongest = std::chrono::seconds(1);
  const Time half_time = expiry(login_.connected_at, login_.settings().client_login_timeout / 2);
  stage_ = Stage::Lingers;
  has_lingered_ = true;
  set_alarm(worker_.loop(), std::min(worker_.now() + kLongest, half_time));
  login_.lender.borrow(request_.emplace(*route_, static_cast<Borrower&>(*this), began_at_), {},
                       true);
}

void Greeting::on_alarm() {
  request_.reset();
  on_server({});
}

void Greeting::on_server(Lease lease) {
  clear_alarm();
  lease_ = std::move(lease);
  stage_ = Stage::Ready;
  login_.transport.advance();
}

void Greeting::on_no_server(const Refusal& refusal) {
  if (stage_ == Stage::Lingers) return on_server({});
  login_.refuse(refusal);
  login_.transport.advance();
}

// A direct connection refuses bad settings at login, and reports good ones in the server's own
// spelling. So they are tried on a server, if one comes soon; if not, the first query does it.
void Greeting::find_settings() {
  // A server that has let Cistern in may not have asked for the password.
  if (auto denial = denial_of_client(*route_, welcome_.by_password);
      denial && welcome_.access_checked && (!lease_ || route_->access().expired)) {
    if (lease_) lease_.put_back();
    return login_.refuse(std::move(*denial));
  }
  auto defaults = lease_ ? lease_->identity.defaults : route_->defaults();
  if (!defaults) return wait_for_server(false);

  Parameters& settings = welcome_.settings = defaults->settings;
  bool doubtful = false;
  wanted_.for_each([&](std::string_view name, std::string_view value) {
    doubtful |= name != "application_name" && defaults->reported.find(name) != value;
    settings.set(name, value);
  });
  auto& last = worker_.shard(*route_).last_login;
  const bool seen = last.defaults == defaults && last.settings == settings;
  if (doubtful && !seen) {
    const bool was_observed = route_->observed > 0;
    if (!lease_) lease_ = login_.lender.try_borrow(*route_);
    if (lease_) return try_on_server(std::move(defaults));
    if (was_observed || route_->observed > 0) return wait_for_server(true);
    if (!has_lingered_ && may_get_server_soon()) return linger();
  }
  if (lease_) lease_.put_back();
  auto reported = seen ? last.reported : guess_reported(*defaults, settings);
  if (!doubtful && !seen) last = {defaults, settings, reported};
  finish(std::move(reported));
}

void Greeting::try_on_server(std::shared_ptr<const Defaults> defaults) {
  stage_ = Stage::Working;
  try_settings(std::move(lease_), welcome_.settings,
               login_.resume([this, defaults = std::move(defaults)](QueryResult answer) {
                 if (!answer && answer.error().from_query)
                   return login_.refuse(answer.error().refusal);
                 if (answer)
                   worker_.shard(*route_).last_login = {defaults, welcome_.settings,
                                                        answer->reported};
                 finish(answer ? answer->reported : guess_reported(*defaults, welcome_.settings));
               }));
}

void Greeting::finish(std::shared_ptr<const Parameters> reported) {
  welcome_.reported = std::move(reported);
  stage_ = Stage::Done;
}

}  // namespace cistern
