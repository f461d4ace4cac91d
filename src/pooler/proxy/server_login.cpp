#include "pooler/proxy/server_login.h"

#include "pooler/auth/scram.h"
#include "pooler/auth/secret.h"
#include "pooler/log/log.h"
#include "pooler/session/reply_queue.h"
#include "pooler/session/startup.h"
#include "pooler/session/state_sql.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using Step = std::expected<void, DialError>;

Secret secret_for(const DialPlan& plan) {
  if (plan.user == plan.database.user && !plan.database.password.empty()) {
    return parse_secret(plan.database.password);
  }
  const std::string* listed = plan.runtime->config.find_secret(plan.user);
  return parse_secret(listed != nullptr && !listed->empty() ? *listed : plan.learnt.secret);
}

class ServerLogin {
 public:
  ServerLogin(BlockingSocket& socket, const DialPlan& plan, ScramKeyCache& key_cache,
              std::string_view label)
      : socket_(socket), plan_(plan), keys_(key_cache), label_(label), secret_(secret_for(plan)) {}

  std::expected<OpenedServer, DialError> run() {
    write_startup();
    Step step = converse();
    if (step && !plan_.database.connect_query.empty() && plan_.replication.empty()) {
      step = run_connect_query();
    }
    if (!step) return std::unexpected(step.error());
    return OpenedServer{.fd = socket_.release_fd(),
                        .tls = socket_.release_tls(),
                        .cancel_key = std::move(cancel_key_),
                        .defaults = std::make_shared<const Defaults>(std::move(defaults_))};
  }

 private:
  static constexpr std::size_t kLargestMessage = 16 << 20;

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
        if (!sent) return std::unexpected(socket_failure(sent.error(), label_));
        out_.clear();
      }
      const auto message = peek_message(in_.view());
      if (message && (!message->valid() || message->size > kLargestMessage)) {
        return std::unexpected(unreachable("invalid message from the server"));
      }
      if (!message || !message->whole()) {
        const auto received = socket_.receive(in_);
        if (!received) return std::unexpected(socket_failure(received.error(), label_));
        continue;
      }
      Step step = handle(*message);
      in_.consume(message->size);
      if (!step || message->type == backend::kReady) return step;
    }
  }

  Step handle(const Message& message) {
    Reader reader(message.body());
    if (message.type == backend::kError) return on_error(message.body());
    if (message.type == backend::kNotice) return {};
    if ((message.type == backend::kAuthentication) == authenticated_) {
      return std::unexpected(unreachable("unexpected message from the server during login"));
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
        if (const auto row = probing_ ? read_probe_row(message.body()) : std::nullopt) {
          defaults_.settings.set(lower_case(row->name), row->value);
        }
        return {};
      case backend::kReady:
        if (reader.byte() != 'I') return reject("connect_query left a transaction open");
        return {};
      default: return {};
    }
  }

  Step on_error(std::string_view body) {
    const std::string_view code = error_field(body, 'C');
    const std::string_view text = error_field(body, 'M');
    if (ready_ && !is_fatal(body)) {
      log_warning("{} error in connect_query: {}", label_, text);
      return {};
    }
    log_warning("{} server login failed: {} {}", label_, error_field(body, 'S'), text);
    // A server that is starting, stopping or full may well take the same login soon.
    const bool passing = code.starts_with("57") || code == "53300";
    return std::unexpected(DialError{
        {std::string(code.size() == 5 ? code : sqlstate::kProtocolViolation), std::string(text)},
        !passing});
  }

  static Step reject(std::string_view why) {
    return std::unexpected(DialError{
        {std::string(sqlstate::kProtocolViolation), fmt::format("server login failed: {}", why)},
        true});
  }

  Step authenticate(AuthCode code, std::string_view data) {
    const ChannelBinding binding = plan_.runtime->settings().server_channel_binding;
    if (!scram_ && code != AuthCode::Sasl && binding == ChannelBinding::Require) {
      return reject("channel binding is required, but the server did not offer SCRAM");
    }
    if (scram_.has_value() != (code == AuthCode::SaslContinue || code == AuthCode::SaslFinal) &&
        (code != AuthCode::Ok || !scram_->verified())) {
      return reject("authentication request out of turn");
    }
    switch (code) {
      case AuthCode::Ok: authenticated_ = true; return {};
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

  Step wrong_password_type() const {
    return reject(std::holds_alternative<NoPassword>(secret_)
                      ? "the server wants a password, and none is known for this user"
                      : "wrong password type");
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
        plain != nullptr ? keys_.derive(plain->text, scram_->parameters()) : *plan_.learnt.keys);
    if (!proof) return reject(proof.error().message);
    Writer(out_, frontend::kPassword).bytes(*proof);
    return {};
  }

  // What it sets is part of every client's starting state, so the server is asked for that.
  Step run_connect_query() {
    ready_ = true;
    ReplyQueue requests(out_);
    requests.query(Role::Support, plan_.database.connect_query);
    if (Step step = converse(); !step) return step;
    SqlEffects effects;
    scan_sql(plan_.database.connect_query, true, {}, effects);
    probing_ = true;
    requests.run(Role::Probe, probe_sql(effect::kAnySetting, effects.settings));
    requests.sync(Role::Probe);
    Step step = converse();
    drop_default_identity(defaults_.settings, plan_.user, false);
    return step;
  }

  BlockingSocket& socket_;
  const DialPlan& plan_;
  ScramKeyCache& keys_;
  std::string_view label_;
  Secret secret_;
  std::optional<ScramClient> scram_;
  Buffer in_;
  Buffer out_;
  Defaults defaults_;
  std::string cancel_key_;
  bool authenticated_ = false;
  bool ready_ = false;
  bool probing_ = false;
};

}  // namespace

DialError unreachable(std::string message) {
  return {{std::string(sqlstate::kConnectionFailure), std::move(message)}};
}

DialError socket_failure(const SocketError& error, std::string_view label) {
  if (error.kind == SocketError::Kind::Timeout) return unreachable("connect timeout");
  if (error.kind != SocketError::Kind::Tls) return unreachable("server conn crashed?");
  log_warning("{} TLS handshake error: {}", label, error.message);
  return unreachable("TLS handshake error: " + error.message);
}

std::expected<OpenedServer, DialError> log_in(BlockingSocket& socket, const DialPlan& plan,
                                              ScramKeyCache& key_cache, std::string_view label) {
  return ServerLogin(socket, plan, key_cache, label).run();
}

}  // namespace cistern
