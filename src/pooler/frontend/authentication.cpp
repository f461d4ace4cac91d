#include "pooler/frontend/authentication.h"

#include "pooler/auth/crypto.h"
#include "pooler/auth/hba.h"
#include "pooler/log/log.h"

namespace cistern {

bool Authentication::advance() {
  while (awaits_password() && !login_.rejection && read_password()) continue;
  return passed() && !login_.rejection;
}

bool Authentication::read_password() {
  // PostgreSQL's own limit, and one more for the header.
  constexpr std::size_t kMaxPasswordMessage = 65535 + kHeaderSize + 1;
  Buffer& in = login_.transport.in;
  const auto message = peek_message(in.view());
  if (!message) return false;
  if (message->type == frontend::kTerminate) {
    login_.hang_up("client close request");
  } else if (message->type != frontend::kPassword) {
    login_.refuse("expected a password message");
  } else if (!message->valid() || message->size > kMaxPasswordMessage) {
    login_.refuse("password authentication failed: invalid message length");
  } else if (message->whole()) {
    on_password(message->body());
    in.consume(message->size);
    return true;
  }
  return false;
}

std::string Authentication::draw(std::size_t random_bytes) {
  std::string bytes(random_bytes, '\0');
  login_.worker.environment().fill_random(bytes);
  return bytes;
}

void Authentication::start() {
  // PostgreSQL takes a long name for its first 63 bytes, so it must not escape their rules here.
  const Config& config = config_;
  if (has_long_name() && config.names_user(startup_.user.substr(0, kMaxNameLength))) {
    startup_.user.resize(kMaxNameLength);
  }
  LoginFacts facts{.tls = tls() != nullptr,
                   .database = startup_.database,
                   .user = startup_.user,
                   .physical_replication = startup_.replication == Replication::Physical};
  facts.address.ss_family = AF_UNIX;
  if (!login_.transport.peer.is_unix()) facts.address = login_.transport.peer.to_sockaddr().storage;
  method_ = choose_auth_method(config, facts);
  switch (method_.type) {
    case AuthType::Reject:
      login_.explain(
          "no line of auth_hba_file admits this address, database and user; add one, above any "
          "that rejects them");
      return login_.refuse("login rejected");
    case AuthType::Any: return conclude(true, {});
    case AuthType::Pam:
    case AuthType::Ldap: return ask(PasswordCheck::cleartext(out()));
    default: break;
  }
  if (const std::string* stored = config.find_secret(startup_.user)) {
    take_secret(*stored);
  } else if (!auth_user().empty() &&
             (database_ != nullptr || startup_.database == kConsoleDatabase)) {
    return look_up_secret();
  }
  challenge();
}

// A name that the configuration spells out is meant as it stands, for a server that keeps it whole.
bool Authentication::has_long_name() const {
  return startup_.user.size() > kMaxNameLength && !config_.names_user(startup_.user);
}

const std::string& Authentication::auth_user() const {
  return database_ != nullptr && !database_->auth_user.empty() ? database_->auth_user
                                                               : config_.settings.auth_user;
}

void Authentication::misconfigured(std::string_view problem) {
  log_error("{} {}", login_.label(), problem);
  login_.refuse("bouncer config error");
}

void Authentication::look_up_secret() {
  const Settings& settings = config_.settings;
  const auto choose = [&](std::string DatabaseConfig::* own, const std::string& global) {
    return database_ != nullptr && !(database_->*own).empty() ? database_->*own : global;
  };
  std::string name = choose(&DatabaseConfig::auth_dbname, settings.auth_dbname);
  if (name.empty()) name = startup_.database;
  if (name == kConsoleDatabase) {
    return misconfigured("cannot use the reserved \"pgbouncer\" database as an auth_dbname");
  }
  const DatabaseConfig* entry = config_.find_entry(name);
  if (entry == nullptr) {
    return misconfigured(fmt::format("authentication database \"{}\" is not configured.", name));
  }
  // Where every name leads to one database, made-up ones must not each get a pool and a server.
  if (!entry->dbname.empty()) name = entry->name;
  auto route = login_.worker.directory().route_for_login(name, auth_user(), config_);
  if (!route) return login_.refuse(too_many("unknown databases"));
  if (route->database->disabled) {
    return login_.refuse(fmt::format("authentication database \"{}\" is disabled", name));
  }
  // The database may have been created since.
  if (const auto failure = route->failure(login_.worker.now()); failure && failure->code == "3D000")
    login_.lender.supervision().retry_logins(route);
  // The answer comes by mail, as the query may fail inside this call.
  lookup_ = run_query(login_.lender, std::move(route),
                      choose(&DatabaseConfig::auth_query, settings.auth_query), startup_.user,
                      login_.worker.loop().callback(
                          login_.resume([this](const QueryResult& answer) { on_lookup(answer); })));
}

void Authentication::on_lookup(const QueryResult& answer) {
  if (!answer && answer.error().from_query) {
    login_.explain(fmt::format(
        "auth_user \"{}\" cannot run auth_query; cistern init writes a function that it can call",
        auth_user()));
    return misconfigured("error in auth_query: " + answer.error().refusal.message);
  }
  if (!answer) {
    login_.explain(fmt::format(
        "auth_user \"{}\" got no server to look this user up on; try cistern --check --connect",
        auth_user()));
    return login_.refuse(answer.error().refusal);
  }
  std::string_view replies = answer->replies;
  int rows = 0;
  std::optional<std::string_view> name;
  while (const auto message = take_message(replies)) {
    if (message->type != backend::kDataRow) continue;
    Reader reader(message->body());
    if (reader.u16() != 2 || ++rows > 1) {
      return misconfigured("auth_query must return at most one row, of two columns");
    }
    name = reader.value();
    learnt_.secret = reader.value().value_or("");
  }
  if (has_long_name() && name != startup_.user) {
    startup_.user.resize(kMaxNameLength);
    learnt_ = {};
    return start();
  }
  if (name) take_secret(learnt_.secret);
  challenge();
}

void Authentication::take_secret(std::string_view stored) {
  known_ = true;
  secret_ = parse_secret(stored);
  // A role can choose its own secret, whose rounds a helper thread would have to run.
  const auto* verifier = std::get_if<ScramVerifier>(&secret_);
  if (verifier != nullptr && verifier->parameters.iterations > ScramClient::kMaxIterations) {
    log_warning("{} the stored SCRAM secret has more than {} iterations; set the password again",
                login_.label(), ScramClient::kMaxIterations);
    secret_ = NoPassword{};
  }
}

template <typename Then>
void Authentication::with_keys(std::string password, const ScramParameters& parameters, Then then) {
  ScramKeyCache& cache = login_.worker.environment().scram_keys();
  if (const auto keys = cache.find(password, parameters)) return then(*keys);
  login_.run_aside(
      Environment::Helper::Crypto,
      [&cache, password = std::move(password), parameters] {
        return cache.derive(password, parameters);
      },
      std::move(then));
}

void Authentication::challenge() {
  switch (method_.type) {
    case AuthType::Trust:
      if (!known_ && !auth_user().empty() && database_ != nullptr) {
        login_.explain(cause_of_unknown_user());
        return login_.refuse("no such user");
      }
      return conclude(known_, "\"trust\"");
    case AuthType::Cert:
    case AuthType::Peer: return check_identity();
    case AuthType::Plain: return ask(PasswordCheck::cleartext(out()));
    case AuthType::Md5:
      // Without a secret, the kind of challenge must not give that away.
      if (std::holds_alternative<NoPassword>(secret_)
              ? !config_.mostly_scram && (auth_user().empty() || database_ == nullptr)
              : !std::holds_alternative<ScramVerifier>(secret_)) {
        return ask(PasswordCheck::md5(startup_.user, secret_, draw(4), out()));
      }
      [[fallthrough]];
    default: return challenge_by_scram();
  }
}

void Authentication::challenge_by_scram() {
  const int iterations = config_.settings.scram_iterations;
  const std::string binding = tls() != nullptr ? tls()->server_end_point() : "";
  const std::string nonce = base64_encode(draw(18));
  const auto begin = [this, binding, nonce](ScramVerifier verifier) {
    ask(PasswordCheck::scram({std::move(verifier), binding, nonce}, out()));
  };
  if (const auto* verifier = std::get_if<ScramVerifier>(&secret_)) return begin(*verifier);
  const auto* plain = std::get_if<PlainPassword>(&secret_);
  if (plain == nullptr) {
    return ask(
        PasswordCheck::scram(ScramServer::mock(startup_.user, iterations, binding, nonce), out()));
  }
  with_keys(plain->text, stable_scram_parameters(startup_.user, iterations),
            [begin](const ScramKeys& keys) { begin(keys.verifier()); });
}

// A stored verifier may be that of the empty password, which only its keys can show. They are
// derived after the proof, so that a stranger can neither cause that work nor time it.
void Authentication::finish_scram(std::string signature) {
  const auto pass = [this, signature = std::move(signature)] {
    write_authentication(out(), AuthCode::SaslFinal, signature);
    conclude(true, {});
  };
  if (!std::holds_alternative<ScramVerifier>(secret_)) return pass();
  with_keys("", check_->keys().parameters, [this, pass](const ScramKeys& of_empty_password) {
    if (of_empty_password.client_key == check_->keys().client_key) return conclude(false, "SASL");
    learnt_.keys = check_->keys();
    pass();
  });
}

void Authentication::check_identity() {
  const auto judge = [this](const std::optional<std::string>& name) {
    const bool allowed = name && ident_allows(config_.ident, method_.map, *name, startup_.user);
    if (name && !allowed && !method_.map.empty()) {
      log_info("{} ident map: {} does not have a match", login_.label(), method_.map);
    }
    conclude(allowed && known_, method_.type == AuthType::Cert ? "certificate" : "peer");
  };
  if (method_.type == AuthType::Cert) {
    return judge(tls() != nullptr ? tls()->peer_common_name() : std::nullopt);
  }
  Environment& environment = login_.worker.environment();
  const auto peer = login_.transport.peer.is_unix()
                        ? environment.peer_credentials(login_.transport.fd())
                        : std::nullopt;
  if (!peer) return judge(std::nullopt);
  login_.run_aside(
      Environment::Helper::Directory,
      [&environment, uid = peer->uid] { return environment.user_name(uid); }, judge);
}

void Authentication::ask(PasswordCheck check) {
  check_ = std::move(check);
  status_ = Status::AwaitsPassword;
}

void Authentication::on_password(std::string_view body) {
  using Kind = PasswordCheck::Outcome::Kind;
  PasswordCheck::Outcome outcome = check_->respond(body, out());
  if (outcome.kind == Kind::More) return;
  status_ = Status::Working;
  if (outcome.kind == Kind::Refused) {
    if (outcome.code == "28000") {  // which SCRAM gives only for channel binding
      login_.explain(
          "something between the client and the pooler ends TLS, which channel binding is meant to "
          "detect; if that is your own proxy, have it pass TLS through");
    }
    return login_.refuse(Refusal{std::string(outcome.code), outcome.text});
  }
  if (outcome.kind == Kind::Cleartext) return check_cleartext(std::move(outcome.text));
  if (outcome.kind == Kind::Proved) return finish_scram(std::move(outcome.text));
  conclude(outcome.kind == Kind::Passed, check_->is_scram() ? "SASL" : "password");
}

void Authentication::check_cleartext(std::string password) {
  if (method_.type == AuthType::Pam || method_.type == AuthType::Ldap) {
    const bool pam = method_.type == AuthType::Pam;
    learnt_.secret = password;
    return login_.run_aside(
        Environment::Helper::Directory,
        [&environment = login_.worker.environment(), pam, options = method_.ldap,
         user = startup_.user, password = std::move(password),
         host = login_.transport.peer.is_unix() ? "" : login_.transport.peer.host()] {
          return environment.check_password(pam ? nullptr : &options, user, password, host);
        },
        [this, pam](const std::expected<void, std::string>& verdict) {
          if (!verdict) log_warning("{} {}", login_.label(), verdict.error());
          conclude(verdict.has_value(), pam ? "PAM" : "LDAP");
        });
  }
  // Every user's check derives keys, so that its time does not tell what is stored, if anything.
  const auto* verifier = std::get_if<ScramVerifier>(&secret_);
  const ScramParameters parameters =
      verifier != nullptr
          ? verifier->parameters
          : stable_scram_parameters(startup_.user, config_.settings.scram_iterations);
  login_.run_aside(
      Environment::Helper::Crypto,
      [&cache = login_.worker.environment().scram_keys(), password, parameters] {
        return cache.derive(password, parameters);
      },
      [this, verifier, password](const ScramKeys& keys) {
        if (verifier != nullptr) learnt_.keys = keys;
        conclude(verifier != nullptr ? !password.empty() && keys.satisfies(*verifier)
                                     : check_password(secret_, startup_.user, password),
                 "password");
      });
}

void Authentication::conclude(bool passed, std::string_view what_failed) {
  if (passed) {
    status_ = Status::Passed;
    return;
  }
  login_.explain(cause_of_failure());
  const bool looked_up = check_ && !auth_user().empty() && database_ != nullptr &&
                         method_.type != AuthType::Pam && method_.type != AuthType::Ldap;
  const std::string cause = fmt::format("{} authentication failed", what_failed);
  const std::string code = check_ ? "28P01" : "28000";
  if (!looked_up) return login_.refuse(Refusal{code, cause});
  login_.refuse(Refusal{code, "password authentication failed: wrong password or no such user"},
                known_ ? cause : "no such user");
}

std::string Authentication::cause_of_failure() const {
  if (method_.type == AuthType::Pam || method_.type == AuthType::Ldap)
    return "the directory did not accept this user and password; its answer is logged above";
  if (!known_) return cause_of_unknown_user();
  if (method_.type == AuthType::Cert)
    return "the client showed no valid certificate for this user; issue one with the user as its "
           "common name, or map the name in auth_ident_file";
  if (method_.type == AuthType::Peer)
    return "the client's system user is another; run it as this user, or map the name in "
           "auth_ident_file";
  const std::string_view source = config_.find_secret(startup_.user) != nullptr
                                      ? "the pooler's user list"
                                      : "the server, as auth_query gives it";
  if (std::holds_alternative<NoPassword>(secret_))
    return fmt::format("the user has no password, or an expired one, in {}; set one", source);
  if (std::holds_alternative<Md5Hash>(secret_) && check_ && check_->is_scram()) {
    return fmt::format(
        "SCRAM cannot be checked against the MD5 hash in {}; store a SCRAM secret, "
        "or set auth_type = md5",
        source);
  }
  return fmt::format("the client's password differs from the one in {}; correct either", source);
}

std::string Authentication::cause_of_unknown_user() const {
  if (database_ == nullptr && startup_.database != kConsoleDatabase)
    return "the user is not in the pooler's user list, nor the database in [databases]; check both "
           "names";
  if (auth_user().empty())
    return "the user is not in the pooler's user list; add it to auth_file, or set auth_user";
  return "auth_query finds no such user; create the role with LOGIN, or add it to auth_file";
}

}  // namespace cistern
