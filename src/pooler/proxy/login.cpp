#include "pooler/proxy/login.h"

#include "pooler/log/log.h"
#include "pooler/net/credentials.h"
#include "pooler/proxy/access.h"
#include "pooler/proxy/descriptor_reserve.h"
#include "pooler/proxy/errand.h"
#include "pooler/proxy/proxy.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// PostgreSQL's own limit, and one more for the header.
constexpr std::size_t kMaxPasswordMessage = 65535 + kHeaderSize + 1;

std::shared_ptr<const Parameters> console_parameters() {
  auto parameters = std::make_shared<Parameters>();
  parameters->set("server_version", "1.25.2/bouncer");
  parameters->set("client_encoding", "UTF8");
  parameters->set("server_encoding", "UTF8");
  parameters->set("DateStyle", "ISO");
  parameters->set("TimeZone", "GMT");
  parameters->set("standard_conforming_strings", "on");
  parameters->set("is_superuser", "on");
  return parameters;
}

// What a server would report with these settings, as far as can be told without asking it.
std::shared_ptr<const Parameters> guess_reported(const Defaults& defaults,
                                                 const Parameters& settings) {
  auto reported = std::make_shared<Parameters>(defaults.reported);
  defaults.reported.for_each([&](std::string_view name, std::string_view) {
    if (const auto value = settings.find(name)) reported->set(name, *value);
  });
  return reported;
}

}  // namespace

Login::Login(Client& client)
    : client_(client), worker_(client.worker_), runtime_(worker_.runtime()) {}

bool Login::busy() const {
  if (stage_ == Stage::Preamble) return preamble_.busy();
  if (stage_ == Stage::Authentication) {
    return authentication_->status() != Authentication::Status::AwaitsPassword;
  }
  return stage_ == Stage::AwaitsServer || stage_ == Stage::Working;
}

void Login::count_failure() {
  LoginFailure failure = LoginFailure::Admission;
  if (startup_.user.empty()) {
    failure = LoginFailure::Protocol;
  } else if (stage_ == Stage::AwaitsServer || stage_ == Stage::Working) {
    failure = LoginFailure::Server;
  } else if (authentication_ && authentication_->status() != Authentication::Status::Passed) {
    failure = LoginFailure::Authentication;
  }
  ++worker_.client_counts().failed_logins[static_cast<std::size_t>(failure)];
}

bool Login::advance() {
  for (bool more = true; more && !client_.is_closed();) {
    switch (stage_) {
      case Stage::Preamble: {
        const auto packet = preamble_.advance();
        if (packet) on_startup(*packet);
        more = packet.has_value();
        break;
      }
      case Stage::Authentication:
        if (authentication_->status() == Authentication::Status::Passed) {
          admit();
        } else {
          more = !busy() && read_password();
        }
        break;
      case Stage::AwaitsServer:
      case Stage::Working: return false;
      case Stage::Done:
        client_.state_ = client_.server_ != nullptr ? Client::State::Linked : Client::State::Idle;
        return true;
    }
  }
  return false;
}

void Login::on_startup(std::string_view packet) {
  auto startup = parse_startup(packet);
  if (!startup) return client_.refuse(startup.error());
  startup_ = std::move(*startup);
  const Settings& settings = runtime_->settings();
  const auto* tls = static_cast<const TlsSession*>(client_.cipher());
  const bool local = client_.peer_.is_unix();
  if (settings.log_connections) {
    log_info(
        "{} login attempt: db={} user={} tls={} replication={}", client_.label(), startup_.database,
        startup_.user, tls != nullptr ? tls->description() : "no",
        startup_.replication == Replication::None ? "no" : replication_name(startup_.replication));
  }
  if (tls == nullptr && !local && settings.client_tls_sslmode >= SslMode::Require) {
    return client_.refuse("SSL required");
  }
  const bool console = startup_.database == kConsoleDatabase;
  // HBA lines for replication match no database, and must not open the console.
  if (console && startup_.replication != Replication::None) {
    return client_.refuse("the admin console takes no replication connections");
  }
  if (!(console && local) && !DescriptorReserve(settings).allows_client(client_.fd())) {
    return client_.refuse(no_more_connections(kNoDescriptors));
  }
  if (!console) {
    client_.total_seat_ = {worker_.proxy().all_clients(), settings.max_client_conn};
    if (!client_.total_seat_) {
      return client_.refuse("no more connections allowed (max_client_conn)");
    }
    if (worker_.proxy().shutting_down()) return client_.refuse("pooler is shutting down");
  }
  negotiate_protocol(startup_, client_.out());

  if (console && local && startup_.user == "pgbouncer") {
    const auto peer = peer_credentials(client_.fd());
    if (peer && peer->uid == getuid()) {
      client_.console_ = Client::Console::Owner;
      return admit_to_console();
    }
  }
  database_ = runtime_->config.find_entry(startup_.database);
  stage_ = Stage::Authentication;
  authentication_.emplace(worker_, client_, client_.peer_, startup_, database_, runtime_);
  authentication_->start();
}

bool Login::read_password() {
  const auto message = peek_message(client_.in_.view());
  if (!message) return false;
  if (message->type == frontend::kTerminate) {
    client_.close("client close request");
  } else if (message->type != frontend::kPassword) {
    client_.refuse("expected a password message");
  } else if (!message->valid() || message->size > kMaxPasswordMessage) {
    client_.refuse("password authentication failed: invalid message length");
  } else if (message->whole()) {
    authentication_->on_password(message->body());
    client_.in_.consume(message->size);
    return true;
  }
  return false;
}

// Only now does the client learn whether its database exists, or does anything outlast it.
void Login::admit() {
  if (startup_.database == kConsoleDatabase) return admit_to_console();
  if (database_ == nullptr || worker_.runtime()->config.find_entry(startup_.database) == nullptr) {
    return client_.refuse("no such database: " + startup_.database);
  }
  const Settings& settings = runtime_->settings();
  if (settings.auth_type == AuthType::Any && database_->user.empty()) {
    log_error("{} auth_type=any requires a forced user", client_.label());
    return client_.refuse("bouncer config error");
  }
  const std::string& user = database_->user.empty() ? startup_.user : database_->user;
  client_.route_ = worker_.proxy().route(startup_.database, user, runtime_->config);
  if (!client_.route_) return client_.refuse(too_many("unknown databases"));
  Route& route = *client_.route_;
  ++route.clients;
  const Route::Lane& lane = route.refresh_lane(worker_.index(), worker_.runtime());
  if (route.database->disabled) {
    return client_.refuse(fmt::format("database \"{}\" is disabled", startup_.database));
  }
  if (!take_seats(false)) return;
  if (user == startup_.user && route.learn(authentication_->learnt())) {
    worker_.proxy().retry_logins(client_.route_);
  }
  if (const auto failure = route.failure(worker_.now())) {
    // The database may have been created since.
    if (failure->code != "3D000") return client_.refuse(*failure);
    worker_.proxy().retry_logins(client_.route_);
  }
  client_.reconfigure();
  write_authentication(client_.out(), AuthCode::Ok);
  client_.since = worker_.now();
  if (startup_.replication != Replication::None) return ask_for_replication_server();

  auto wanted = startup_settings(startup_, lane.rules, settings.ignore_startup_parameters);
  if (!wanted) return client_.refuse(wanted.error());
  if (settings.application_name_add_host) {
    const std::string_view name = wanted->find("application_name").value_or("app");
    wanted->set("application_name", fmt::format("{} - {}", name, client_.peer_.text()));
  }
  client_.session_.startup = std::move(*wanted);
  if (!lane.rules.tracking || !needs_access_check(worker_, route, client_.connected_at_)) {
    return find_defaults();
  }
  Server* server = worker_.try_borrow(route, true);
  if (server == nullptr) {
    client_.admission_ = Client::Admission::Unchecked;
    return find_defaults();
  }
  stage_ = Stage::Working;
  check_access(worker_, *server, [this, client = client_.shared_from_this()] {
    if (client->is_closed()) return;
    find_defaults();
    client->advance();
  });
}

void Login::find_defaults() {
  Route& route = *client_.route_;
  if (const auto denial = route.access().denial;
      denial && client_.admission_ == Client::Admission::Checked) {
    return client_.refuse(*denial);
  }
  if (const auto defaults = route.defaults()) return greet(defaults, nullptr);
  stage_ = Stage::AwaitsServer;
  worker_.borrow(route, client_);
}

void Login::admit_to_console() {
  const Config::Privilege privilege = runtime_->config.privilege_of(startup_.user);
  const bool admin =
      client_.console_ == Client::Console::Owner || privilege == Config::Privilege::Admin;
  if (!admin && privilege == Config::Privilege::None) return client_.refuse("not allowed");
  if (client_.console_ == Client::Console::No) client_.console_ = Client::Console::ByName;
  // No limit applies to this seat, so it is not given before the password.
  client_.total_seat_ = {worker_.proxy().all_clients(), 0};
  client_.route_ = worker_.proxy().console_route();
  ++client_.route_->clients;
  if (!take_seats(admin)) return;
  write_authentication(client_.out(), AuthCode::Ok);
  finish(console_parameters());
}

bool Login::take_seats(bool exempt) {
  static const DatabaseConfig no_options;
  const PoolSettings limits =
      exempt ? PoolSettings{}
             : resolve_pool_settings(runtime_->config,
                                     database_ != nullptr ? *database_ : no_options, startup_.user);
  client_.database_seat_ = {client_.route_->database, limits.max_db_client_connections};
  if (!client_.database_seat_) {
    client_.refuse("client connections exceeded (max_db_client_connections)");
    return false;
  }
  client_.user_seat_ = {worker_.proxy().directory().user(startup_.user),
                        limits.max_user_client_connections};
  if (!client_.user_seat_)
    client_.refuse("client connections exceeded (max_user_client_connections)");
  return static_cast<bool>(client_.user_seat_);
}

// A replication connection is opened for its client alone, with the client's own parameters.
void Login::ask_for_replication_server() {
  stage_ = Stage::AwaitsServer;
  client_.replication_ = startup_.replication;
  Parameters parameters =
      replication_parameters(startup_, runtime_->settings().ignore_startup_parameters);
  auto deliver = [&worker = worker_,
                  weak = client_.weak_from_this()](std::expected<Server*, Refusal> server) {
    worker.post([&worker, weak, server = std::move(server)] {
      const auto client = weak.lock();
      if (!server) return client ? client->refuse(server.error()) : void();
      worker.attach(**server);
      if (!client || client->is_closed()) return (*server)->leave_to_close("client left");
      client->on_server(**server);
    });
  };
  worker_.proxy().ask_for_replication_server(
      client_.route_,
      {startup_.replication, std::move(parameters), client_.weak_from_this(), std::move(deliver)});
}

void Login::on_server(Server& server) {
  if (server.replication == Replication::None) return greet(server.defaults, &server);
  client_.link(server);
  client_.state_ = Client::State::LoggingIn;
  finish({server.defaults, &server.defaults->reported});
}

// A direct connection refuses bad settings at login, and reports good ones in the server's own
// spelling. So they are tried on a server, if one is at hand; if not, the first query does it.
void Login::greet(const std::shared_ptr<const Defaults>& defaults, Server* server) {
  ClientSession& session = client_.session_;
  Parameters settings = defaults->settings;
  bool doubtful = false;
  session.startup.for_each([&](std::string_view name, std::string_view value) {
    doubtful |= name != "application_name" && defaults->reported.find(name) != value;
    settings.set(name, value);
  });

  auto& last = client_.lane().last_login;
  const bool seen = last.defaults == defaults && last.settings == settings;
  if (doubtful && !seen && server == nullptr) {
    const bool is_observed = client_.route_->observed > 0;
    server = worker_.try_borrow(*client_.route_);
    if (server == nullptr && (is_observed || client_.route_->observed > 0)) {
      stage_ = Stage::AwaitsServer;
      return worker_.borrow(*client_.route_, client_, {}, true);
    }
  }
  session.startup = session.settings = settings;
  if (!doubtful || seen || server == nullptr) {
    if (server != nullptr) server->leave();
    auto reported = seen ? last.reported : guess_reported(*defaults, settings);
    if (!doubtful && !seen) last = {defaults, std::move(settings), reported};
    return finish(std::move(reported));
  }
  stage_ = Stage::Working;
  Errand::try_settings(worker_, *server, std::move(settings),
                       [this, defaults, client = client_.shared_from_this()](auto answer) {
                         if (client->is_closed()) return;
                         if (!answer && answer.error().from_query)
                           return client->refuse(answer.error().refusal);
                         const Parameters& tried = client->session_.settings;
                         if (answer)
                           client->lane().last_login = {defaults, tried, answer->reported};
                         finish(answer ? answer->reported : guess_reported(*defaults, tried));
                         client->advance();
                       });
}

void Login::finish(std::shared_ptr<const Parameters> reported) {
  Buffer& out = client_.out();
  reported->for_each([&](auto name, auto value) { write_parameter_status(out, name, value); });
  client_.session_.reported_at_login = reported;
  client_.session_.reported = std::move(reported);
  client_.key_ = worker_.issue_key(client_, startup_.protocol >= kProtocol32);
  client_.take_process_id();
  Writer(out, backend::kBackendKeyData).bytes(client_.key_.bytes());
  const std::string& message = runtime_->settings().login_notify_message;
  if (!message.empty()) write_notice(out, message);
  write_ready(out, 'I');
  ++client_.lane().stats[Stat::ClientLogins];
  stage_ = Stage::Done;
}

}  // namespace cistern
