#include "pooler/runtime/server_login.h"

#include "pooler/auth/scram.h"
#include "pooler/config/text.h"
#include "pooler/config/values.h"
#include "pooler/log/log.h"
#include "pooler/runtime/baseline.h"
#include "pooler/session/server_version.h"
#include "pooler/session/startup.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using Step = std::expected<void, DialError>;

// Whether a client has shown PAM or LDAP a password that goes before another in the auth_file.
bool learnt_password_wins(const DialPlan& plan) {
  if (plan.user == plan.database.user && !plan.database.password.empty()) return false;
  const std::string* listed = plan.config->find_secret(plan.user);
  return listed != nullptr && !listed->empty() && *listed != plan.learnt.secret &&
         std::holds_alternative<PlainPassword>(parse_secret(plan.learnt.secret));
}

Secret secret_for(const LoginAttempt& attempt) {
  const DialPlan& plan = attempt.plan;
  if (learnt_password_wins(plan) && !attempt.falls_back) return PlainPassword{plan.learnt.secret};
  Secret stored = stored_secret(*plan.config, plan.database, plan.user);
  return std::holds_alternative<NoPassword>(stored) ? parse_secret(plan.learnt.secret) : stored;
}

// The host's checks may be a moment old, and do not see this user's own settings. Servers before
// PostgreSQL 14 report neither parameter.
Step check_role(TargetSessionAttrs target, const Parameters& reported) {
  using enum TargetSessionAttrs;
  const auto standby = reported.find("in_hot_standby");
  if (standby == "on" && (target == ReadWrite || target == Primary)) {
    return std::unexpected(dial_error(Fault::Restarting, "the server is a standby"));
  }
  const auto read_only = reported.find("default_transaction_read_only");
  if (standby == "off" && (target == Standby || (target == ReadOnly && read_only == "off"))) {
    return std::unexpected(dial_error(Fault::Restarting, "the server is not a standby"));
  }
  if (read_only == "on" && target == ReadWrite) {
    return std::unexpected(dial_error(Fault::Other, "the session is read-only"));
  }
  return {};
}

// A name may come to have another address, and an address may go by another name.
std::vector<std::string> names_of(const Endpoint& endpoint) {
  std::vector names{fmt::format("{}:{}", endpoint.host, endpoint.address.port())};
  if (!endpoint.address.is_unix()) names.push_back(endpoint.address.text());
  return names;
}

class ServerLogin {
 public:
  ServerLogin(BlockingSocket& socket, LoginAttempt& attempt)
      : socket_(socket),
        attempt_(attempt),
        plan_(attempt.plan),
        label_(attempt.label),
        secret_(secret_for(attempt)),
        password_request_{
            std::string(resolve_password_command(*plan_.config, plan_.database, plan_.user)),
            {plan_.host, std::to_string(plan_.port), plan_.database.dbname, plan_.user}} {}

  DialResult run() {
    defaults_.access = {.asked_at = Clock::now(), .epoch = plan_.access_epoch};
    write_startup();
    Step step = converse();
    if (step) step = check_version();
    if (step) {
      step = check_role(plan_.database.target(), defaults_.reported);
      if (!step) step.error().wrong_role = true;
    }
    if (step && plan_.ask_max_connections) step = ask_max_connections();
    const auto uptime = step && plan_.ask_uptime ? ask_uptime() : std::nullopt;
    defaults_.by_password = asked_for_password_;
    if (step && plan_.replication.empty()) {
      step = read_baseline(
          plan_, label_, [this](auto requests) { return exchange(requests); }, defaults_);
    }
    if (!step) return std::unexpected(step.error());
    return OpenedServer{
        .fd = socket_.release_fd(),
        .tls = socket_.release_tls(),
        .identity = {.cancel_key = std::move(cancel_key_),
                     .defaults = std::make_shared<const Defaults>(std::move(defaults_))},
        .max_connections = max_connections_,
        .uptime = uptime};
  }

 private:
  enum class Stage : std::uint8_t { Authenticating, Starting, AskingMaxConnections, Exchanging };

  void write_startup() {
    const DatabaseConfig& database = plan_.database;
    Parameters parameters;
    const auto add = [&](std::string_view name, const std::string& value) {
      if (!value.empty()) parameters.set(name, value);
    };
    add("client_encoding", database.client_encoding);
    add("datestyle", database.datestyle);
    add("timezone", database.timezone);
    add("application_name", database.application_name);
    parameters.overlay(plan_.replication);
    // A server takes the last of each, and only the plan's have been checked.
    parameters.erase("user");
    parameters.erase("database");
    Writer packet(out_, '\0');
    packet.u32(kProtocol30).text("user").text(plan_.user).text("database").text(database.dbname);
    parameters.for_each([&](auto name, auto value) { packet.text(name).text(value); });
    packet.byte('\0');
  }

  // Sends what is written, and answers the server until it is ready for a query.
  Step converse() {
    while (true) {
      if (!out_.empty()) {
        const auto sent = socket_.send(out_.view());
        if (!sent) return std::unexpected(socket_failure(sent.error()));
        out_.clear();
      }
      const auto message = receive_message(socket_, in_);
      if (!message) return std::unexpected(message.error());
      Step step = handle(*message);
      in_.consume(message->size);
      if (!step || message->type == backend::kReady) return step;
    }
  }

  Step handle(const Message& message) {
    Reader reader(message.body());
    if (stage_ == Stage::Exchanging) replies_ += message.bytes;
    if (message.type == backend::kError) return on_error(message.body());
    if (message.type == backend::kNotice) return {};
    if ((message.type == backend::kAuthentication) != (stage_ == Stage::Authenticating)) {
      return std::unexpected(
          dial_error(Fault::Other, "unexpected message from the server during login"));
    }
    switch (message.type) {
      case backend::kAuthentication: {
        const auto code = static_cast<AuthCode>(reader.u32());
        return reader.ok() ? authenticate(code, reader.rest()) : reject("malformed request");
      }
      case backend::kParameterStatus: {
        const std::string_view name = reader.text();
        defaults_.reported.set(name, reader.text());
        return {};
      }
      case backend::kBackendKeyData: cancel_key_ = message.body(); return {};
      case backend::kDataRow:
        if (stage_ == Stage::AskingMaxConnections && reader.u16() == 1) {
          max_connections_ = values::parse_integer(reader.value().value_or("")).value_or(0);
        }
        return {};
      default: return {};
    }
  }

  Step on_error(std::string_view body) {
    DialError error = server_error(body);
    const std::string& text = error.refusal.message;
    if (stage_ == Stage::Exchanging && !is_fatal(body)) return {};
    if (!plan_.quiet)
      log_warning("{} server login failed: {} {}", label_, error_field(body, 'S'), text);
    const bool refused = asked_for_password_ && error.refusal.code.starts_with("28");
    // Anyone can name a database that does not exist, so nothing is kept for one.
    if (commanded_ && (refused || error.refusal.code == "3D000")) {
      attempt_.tools.passwords.forget(password_request_, commanded_->text);
      attempt_.had_stale_password = refused && !commanded_->fresh;
    }
    attempt_.falls_back = refused && !commanded_ && learnt_password_wins(plan_);
    return std::unexpected(std::move(error));
  }

  static Step reject(std::string_view why) {
    return std::unexpected(DialError{
        {std::string(sqlstate::kProtocolViolation), fmt::format("server login failed: {}", why)},
        Fault::Rejected});
  }

  // Only once the server asks, so that no program runs for one that is down or trusts us.
  Step run_password_command() {
    auto password = attempt_.tools.passwords.get(password_request_, plan_.config->settings);
    if (!password) {
      log_warning("{} password_command failed: {}", label_, password.error());
      return reject("password_command failed; see the pooler's log");
    }
    secret_ = PlainPassword{password->text};
    commanded_ = std::move(*password);
    socket_.set_deadline(expiry(Clock::now(), plan_.timeout));
    return {};
  }

  Step authenticate(AuthCode code, std::string_view data) {
    const ChannelBinding binding = plan_.config->settings.server_channel_binding;
    if (!scram_ && code != AuthCode::Sasl && binding == ChannelBinding::Require) {
      return reject("channel binding is required, but the server did not offer SCRAM");
    }
    if (scram_.has_value() != (code == AuthCode::SaslContinue || code == AuthCode::SaslFinal) &&
        (code != AuthCode::Ok || !scram_->verified())) {
      return reject("authentication request out of turn");
    }
    if (Step step = guard_against_downgrade(code); !step) return step;
    asked_for_password_ |= code != AuthCode::Ok;
    if (code != AuthCode::Ok && !commanded_ && !password_request_.command.empty()) {
      if (Step step = run_password_command(); !step) return step;
    }
    switch (code) {
      case AuthCode::Ok: stage_ = Stage::Starting; return {};
      case AuthCode::Cleartext: {
        const auto* plain = std::get_if<PlainPassword>(&secret_);
        return send_password(plain != nullptr ? std::optional(plain->text) : std::nullopt);
      }
      case AuthCode::Md5:
        return send_password(md5_response(secret_, plan_.user, data.substr(0, 4)));
      case AuthCode::Sasl: return start_scram(data, binding);
      case AuthCode::SaslContinue: return prove(data);
      case AuthCode::SaslFinal: {
        const auto verified = scram_->verify(data);
        return verified ? Step{} : reject(verified.error().message);
      }
    }
    return reject("unsupported authentication method");
  }

  Step guard_against_downgrade(AuthCode code) const {
    DowngradeGuard& guard = *plan_.config->downgrade_guard;
    const bool encrypted = socket_.tls() != nullptr;
    for (const std::string& host : names_of(attempt_.endpoint)) {
      if (code == AuthCode::Ok && (scram_ || encrypted))
        guard.note_protected_login(host, plan_.user);
      if (code != AuthCode::Cleartext || encrypted || !guard.forbids_cleartext(host, plan_.user))
        continue;
      Step refusal = reject(
          "the server asks for a plain password without TLS, though it has logged this user in by "
          "SCRAM or over TLS; if that change is meant, RELOAD the pooler");
      refusal.error().refusal.code = "28000";  // on which server_tls_sslmode = allow tries TLS
      return refusal;
    }
    return {};
  }

  Step wrong_password_type() const {
    Step refusal = reject(std::holds_alternative<NoPassword>(secret_)
                              ? "the server wants a password, and none is known for this user"
                              : "wrong password type");
    refusal.error().lacks_secret = true;
    return refusal;
  }

  Step send_password(const std::optional<std::string>& password) {
    if (!password) return wrong_password_type();
    Writer(out_, frontend::kPassword).text(*password);
    return {};
  }

  Step start_scram(std::string_view mechanisms, ChannelBinding binding) {
    if (!std::holds_alternative<PlainPassword>(secret_) && !plan_.learnt.keys) {
      return wrong_password_type();
    }
    const TlsSession* tls = socket_.tls();
    auto scram =
        ScramClient::start(mechanisms, binding, tls != nullptr ? tls->server_end_point() : "");
    if (!scram) return reject(scram.error().message);
    scram_ = std::move(*scram);
    Writer(out_, frontend::kPassword).text(scram_->mechanism()).value(scram_->first_message());
    return {};
  }

  Step prove(std::string_view challenge) {
    if (const auto read = scram_->read_challenge(challenge); !read)
      return reject(read.error().message);
    const auto* plain = std::get_if<PlainPassword>(&secret_);
    const auto proof = scram_->prove(
        plain != nullptr ? attempt_.tools.keys.derive(plain->text, scram_->parameters())
                         : *plan_.learnt.keys);
    if (!proof) return reject(proof.error().message);
    Writer(out_, frontend::kPassword).bytes(*proof);
    return {};
  }

  // Only session tracking needs a recent server, so whatever worked behind PgBouncer still can.
  Step check_version() const {
    const std::string_view version = defaults_.reported.find("server_version").value_or("");
    const int major = major_version(version);
    if (major == 0 || major >= kOldestTrackedVersion || is_console_version(version)) return {};
    const PoolSettings pool = resolve_pool_settings(*plan_.config, plan_.database, plan_.user);
    const bool tracked = pool.session_tracking && pool.pool_mode != PoolMode::Session;
    if (!tracked || plan_.host_check || !plan_.replication.empty()) return {};
    return reject(fmt::format(
        "the server's version is {}, and session tracking needs PostgreSQL {} or later; set "
        "session_tracking=off or pool_mode=session for database \"{}\"",
        version, kOldestTrackedVersion, plan_.database.name));
  }

  Step ask_max_connections() {
    stage_ = Stage::AskingMaxConnections;
    Writer(out_, frontend::kQuery).text("show max_connections");
    return converse();
  }

  std::optional<Duration> ask_uptime() {
    Buffer request;
    Writer(request, frontend::kQuery)
        .text(
            "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL search_path = pg_catalog;"
            " SELECT (extract(epoch FROM now() - pg_postmaster_start_time()) * 1e6)::int8");
    const std::string replies = exchange(request.view()).value_or("");
    const auto microseconds =
        text::whole_number<std::int64_t>(first_row(replies).value().value_or(""));
    return microseconds ? std::optional(Duration(*microseconds)) : std::nullopt;
  }

  std::expected<std::string, DialError> exchange(std::string_view requests) {
    stage_ = Stage::Exchanging;
    out_.append(requests);
    if (const Step step = converse(); !step) return std::unexpected(step.error());
    return std::exchange(replies_, {});
  }

  BlockingSocket& socket_;
  LoginAttempt& attempt_;
  const DialPlan& plan_;
  std::string_view label_;
  Secret secret_;
  PasswordSource::Request password_request_;
  std::optional<PasswordSource::Password> commanded_;
  std::optional<ScramClient> scram_;
  Buffer in_;
  Buffer out_;
  std::string replies_;  // of the present exchange
  Defaults defaults_;
  std::string cancel_key_;
  int max_connections_ = 0;
  bool asked_for_password_ = false;
  Stage stage_ = Stage::Authenticating;
};

}  // namespace

DialResult log_in(BlockingSocket& socket, LoginAttempt& attempt) {
  return ServerLogin(socket, attempt).run();
}

std::expected<Message, DialError> receive_message(BlockingSocket& socket, Buffer& in) {
  constexpr std::size_t kLargestMessage = 16 << 20;
  while (true) {
    const auto message = peek_message(in.view());
    if (message && (!message->valid() || message->size > kLargestMessage)) {
      return std::unexpected(dial_error(Fault::Other, "invalid message from the server"));
    }
    if (message && message->whole()) return *message;
    if (const auto received = socket.receive(in); !received)
      return std::unexpected(socket_failure(received.error()));
  }
}

}  // namespace cistern
