#include "pooler/frontend/login.h"

#include "pooler/frontend/cancel_router.h"
#include "pooler/log/log.h"

namespace cistern {
namespace {

std::shared_ptr<const Parameters> console_parameters() {
  auto parameters = std::make_shared<Parameters>();
  parameters->set("server_version", CISTERN_PGBOUNCER_VERSION "/bouncer");
  parameters->set("client_encoding", "UTF8");
  parameters->set("server_encoding", "UTF8");
  parameters->set("DateStyle", "ISO");
  parameters->set("TimeZone", "GMT");
  parameters->set("standard_conforming_strings", "on");
  parameters->set("is_superuser", "on");
  return parameters;
}

}  // namespace

std::optional<Login::Result> Login::advance() {
  const auto is_at = [this](Stage stage) { return stage_ == stage && !context_.rejection; };
  if (is_at(Stage::Preamble)) {
    if (const auto packet = preamble_.advance()) on_first_packet(*packet);
  }
  if (is_at(Stage::Authentication) && authentication_->advance()) admit();
  std::optional<Welcome> welcome = is_at(Stage::Greeting) ? greeting_->advance() : std::nullopt;
  if (is_at(Stage::Console)) welcome.emplace().reported = console_parameters();

  if (context_.rejection) return std::unexpected(std::move(*context_.rejection));
  if (!welcome) return std::nullopt;
  return LoggedIn{std::move(membership_), std::move(*welcome),
                  context_.startup.protocol >= kProtocol32};
}

bool Login::busy() const {
  if (stage_ == Stage::Preamble) return preamble_.busy();
  return stage_ != Stage::Authentication || !authentication_->awaits_password();
}

LoginFailure Login::step() const {
  if (context_.startup.user.empty()) return LoginFailure::Protocol;
  if (greeting_) return LoginFailure::Server;
  return authentication_ && !authentication_->passed() ? LoginFailure::Authentication
                                                       : LoginFailure::Admission;
}

void Login::on_first_packet(std::string_view packet) {
  Worker& worker = context_.worker;
  context_.config = worker.config();
  if (Reader(packet).u32() == kCancelRequestCode) {
    stage_ = Stage::Cancel;
    auto done = worker.loop().callback(context_.resume([this] { context_.hang_up({}); }));
    return cancels_.route(packet.substr(4), context_.config,
                          {nullptr, [done](void*) mutable { done(); }});
  }
  auto parsed = parse_startup(packet);
  if (!parsed) return context_.refuse(parsed.error());
  const Startup& startup = context_.startup = std::move(*parsed);
  if (!may_start()) return;

  Transport& transport = context_.transport;
  negotiate_protocol(startup, transport.out());
  if (startup.database == kConsoleDatabase && transport.peer.is_unix() &&
      startup.user == "pgbouncer") {
    const auto peer = worker.environment().peer_credentials(transport.fd());
    if (peer && peer->is_own_user) {
      membership_.console = ConsoleRole::Owner;
      return admit_to_console();
    }
  }
  database_ = context_.config->find_entry(startup.database);
  stage_ = Stage::Authentication;
  authentication_.emplace(context_, database_);
}

// What is decided before any password.
bool Login::may_start() {
  const Startup& startup = context_.startup;
  const Settings& settings = context_.settings();
  const Transport& transport = context_.transport;
  Worker& worker = context_.worker;
  const Tls* tls = transport.tls();
  if (settings.log_connections) {
    log_info(
        "{} login attempt: db={} user={} tls={} replication={}", label(), startup.database,
        startup.user, tls != nullptr ? tls->description() : "no",
        startup.replication == Replication::None ? "no" : replication_name(startup.replication));
  }
  const bool local = transport.peer.is_unix();
  const bool console = startup.database == kConsoleDatabase;
  if (tls == nullptr && !local && settings.client_tls_sslmode >= SslMode::Require) {
    context_.explain("client_tls_sslmode demands TLS; connect with sslmode=require");
    context_.refuse("SSL required");
  } else if (console && startup.replication != Replication::None) {
    // HBA lines for replication match no database, and must not open the console.
    context_.refuse("the admin console takes no replication connections");
  } else if (!(console && local) &&
             !worker.environment().may_keep_client(transport.fd(), settings)) {
    context_.refuse(no_more_connections(kNoDescriptors));
  } else if (!console && !membership_.join_process(worker.directory(), settings.max_client_conn)) {
    context_.refuse("no more connections allowed (max_client_conn)");
  } else if (!console && worker.mode().shutdown != Shutdown::No) {
    // With this code, libpq goes on to its next host.
    context_.refuse(Refusal{"57P03", "pooler is shutting down"});
  }
  return !context_.rejection;
}

// Only now does the client learn whether its database exists, or does anything outlast it.
void Login::admit() {
  const Startup& startup = context_.startup;
  Worker& worker = context_.worker;
  if (startup.database == kConsoleDatabase) return admit_to_console();
  if (database_ == nullptr || worker.config()->find_entry(startup.database) == nullptr) {
    context_.explain("[databases] has no entry of this name; add one, or a * entry");
    return context_.refuse("no such database: " + startup.database);
  }
  const Settings& settings = context_.settings();
  if (settings.auth_type == AuthType::Any && database_->user.empty()) {
    log_error("{} auth_type=any requires a forced user", label());
    return context_.refuse("bouncer config error");
  }
  const std::string& user = database_->user.empty() ? startup.user : database_->user;
  const RoutePtr route =
      worker.directory().route_for_login(startup.database, user, *context_.config);
  if (!route) return context_.refuse(too_many("unknown databases"));
  membership_.join_route(route, context_.transport.tls() != nullptr);
  if (route->database->disabled)
    return context_.refuse(fmt::format("database \"{}\" is disabled", startup.database));
  if (!join_accounts(false)) return;

  Supervision& supervision = context_.lender.supervision();
  if (user == startup.user && route->learn(authentication_->learnt()))
    supervision.retry_logins(route);
  if (auto failure = route->failure(worker.now())) {
    // The database may have been created since.
    if (failure->code != "3D000") return context_.refuse(std::move(*failure));
    supervision.retry_logins(route);
  }
  write_authentication(context_.transport.out(), AuthCode::Ok);

  membership_.replication = startup.replication;
  if (startup.replication != Replication::None) {
    greeting_.emplace(context_, route);
  } else {
    auto wanted =
        startup_settings(startup, worker.shard(*route).rules, settings.ignore_startup_parameters);
    if (!wanted) return context_.refuse(wanted.error());
    if (settings.application_name_add_host) {
      const std::string_view name = wanted->find("application_name").value_or("app");
      wanted->set("application_name", fmt::format("{} - {}", name, context_.transport.peer.text()));
    }
    greeting_.emplace(context_, route, std::move(*wanted),
                      user == startup.user && authentication_->by_password());
  }
  stage_ = Stage::Greeting;
}

void Login::admit_to_console() {
  const Config::Privilege privilege = context_.config->privilege_of(context_.startup.user);
  const bool admin =
      membership_.console == ConsoleRole::Owner || privilege == Config::Privilege::Admin;
  if (!admin && privilege == Config::Privilege::None) {
    context_.explain("the console is not open to this user; add it to admin_users or stats_users");
    return context_.refuse("not allowed");
  }
  if (membership_.console == ConsoleRole::None) membership_.console = ConsoleRole::ByName;
  // No limit applies to this share, so it is not given before the password.
  Directory& directory = context_.worker.directory();
  membership_.join_process(directory, 0);
  membership_.join_route(directory.console(), context_.transport.tls() != nullptr);
  if (!join_accounts(admin)) return;
  write_authentication(context_.transport.out(), AuthCode::Ok);
  stage_ = Stage::Console;
}

bool Login::join_accounts(bool exempt) {
  static const DatabaseConfig no_options;
  const std::string& user = context_.startup.user;
  const PoolSettings limits =
      exempt ? PoolSettings{}
             : resolve_pool_settings(*context_.config,
                                     database_ != nullptr ? *database_ : no_options, user);
  if (!membership_.join_database(limits.max_db_client_connections)) {
    context_.refuse("client connections exceeded (max_db_client_connections)");
  } else if (!membership_.join_user(context_.worker.directory().user(user),
                                    limits.max_user_client_connections)) {
    context_.refuse("client connections exceeded (max_user_client_connections)");
  }
  return !context_.rejection;
}

}  // namespace cistern
