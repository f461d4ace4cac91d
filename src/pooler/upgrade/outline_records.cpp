#include "pooler/upgrade/outline_records.h"

namespace cistern {
namespace {

// What DatabaseConfig::same_server_as compares.
void encode_target(const DatabaseConfig& database, handover::Target& to) {
  to.set_dbname(database.dbname);
  encode(database.hosts, *to.mutable_hosts());
  to.mutable_ports()->Add(database.ports.begin(), database.ports.end());
  to.set_user(database.user);
  to.set_password(database.password);
  to.set_client_encoding(database.client_encoding);
  to.set_datestyle(database.datestyle);
  to.set_timezone(database.timezone);
  to.set_application_name(database.application_name);
  to.set_connect_query(database.connect_query);
  to.set_target_session_attrs(std::string(keyword(database.target())));
  to.set_reads_from_standbys(database.reads_from_standbys());
}

void encode_defaults(const Defaults& defaults, handover::Defaults& to) {
  encode(defaults.reported, *to.mutable_reported());
  encode(defaults.settings, *to.mutable_settings());
  encode(defaults.defined, *to.mutable_defined());
  to.set_fingerprint(defaults.fingerprint);
  to.set_has_plpgsql(defaults.has_plpgsql);
  to.set_by_password(defaults.by_password);
  to.set_access_checkable(defaults.access.checkable);
  to.set_temp_objects(defaults.baseline.temp_objects);
  to.set_advisory_locks(defaults.baseline.advisory_locks);
  to.set_held_cursors(defaults.baseline.held_cursors);
  encode(defaults.baseline.statements, *to.mutable_statements());
  to.set_resettable(defaults.baseline.resettable);
  to.set_has_private_state(defaults.baseline.has_private_state);
  to.set_answer_settings(defaults.answer_settings);
  to.set_reads_committed(defaults.reads_committed);
  to.set_serializable(defaults.serializable);
  to.set_has_usual_wal_pages(defaults.has_usual_wal_pages);
  to.set_read_route(defaults.read_route);
  to.set_read_consistency(defaults.read_consistency);
  to.set_postmaster(defaults.postmaster);
}

// Its access counts as never asked, so the next login asks.
Defaults decode_defaults(const handover::Defaults& from) {
  return {.reported = decode(from.reported()),
          .settings = decode(from.settings()),
          .baseline = {.temp_objects = from.temp_objects(),
                       .advisory_locks = from.advisory_locks(),
                       .held_cursors = from.held_cursors(),
                       .statements = decode(from.statements()),
                       .resettable = from.resettable(),
                       .has_private_state = from.has_private_state()},
          .defined = decode(from.defined()),
          .fingerprint = from.fingerprint(),
          .has_plpgsql = from.has_plpgsql(),
          .by_password = from.by_password(),
          .access = {.checkable = from.access_checkable(), .epoch = UINT64_MAX},
          .answer_settings = from.answer_settings(),
          .reads_committed = from.reads_committed(),
          .serializable = from.serializable(),
          .has_usual_wal_pages = from.has_usual_wal_pages(),
          .read_route = from.read_route(),
          .read_consistency = from.read_consistency(),
          .postmaster = from.postmaster()};
}

Digest decode_digest(std::string_view bytes) {
  Digest digest{};
  expect_intact(bytes.size() == digest.size());
  bytes.copy(digest.data(), digest.size());
  return digest;
}

template <typename T>
const T& at_place(const std::vector<T>& table, std::uint32_t place) {
  expect_intact(place < table.size());
  return table[place];
}

}  // namespace

bool is_same_target(const handover::Target& target, const DatabaseConfig& database) {
  handover::Target present;
  encode_target(database, present);
  return present.SerializeAsString() == target.SerializeAsString();
}

std::uint32_t OutlineWriter::place_of(const std::shared_ptr<const Defaults>& defaults) {
  const auto [entry, is_new] = defaults_.emplace(defaults, outline_.defaults_size());
  if (is_new) encode_defaults(*defaults, *outline_.add_defaults());
  return entry->second;
}

void OutlineWriter::add(const Route& route, const Config& config) {
  handover::Route& to = *outline_.add_routes();
  encode(route, *to.mutable_name());
  if (const auto database = config.find_database(route.database->name))
    encode_target(*database, *to.mutable_target());
  if (const auto defaults = route.defaults()) to.set_defaults(place_of(defaults));
  const LearntCredentials learnt = route.credentials();
  to.set_learnt_secret(learnt.secret);
  if (learnt.keys) {
    handover::ScramKeys& keys = *to.mutable_learnt_keys();
    keys.set_salt(learnt.keys->parameters.salt);
    keys.set_iterations(learnt.keys->parameters.iterations);
    keys.set_client_key(std::string(bytes_of(learnt.keys->client_key)));
    keys.set_server_key(std::string(bytes_of(learnt.keys->server_key)));
  }
  to.set_found_size(*route.found_size);
  to.set_proven(route.proven);
  to.set_plain_logins(route.server_counts->plain);
  to.set_tls_logins(route.server_counts->tls);
  to.set_failed_logins(route.server_counts->failed);
  to.set_failing(route.server_counts->failing);
}

void OutlineWriter::add(const ClientIdentity& client) {
  handover::Client& to = *outline_.add_clients();
  to.set_id(client.id);
  encode(*client.route, *to.mutable_route());
  to.set_user(client.user);
  to.set_replication(encode_enum<handover::Replication>(client.replication));
  to.set_console(encode_enum<handover::Client::Console>(client.console));
  to.set_peer(client.peer.pack());
  if (client.tls) {
    to.set_tls(client.tls->description);
    to.set_tls_local(client.tls->local.pack());
  }
  to.set_connected_at(encode(client.connected_at));
  to.set_cancel_key(std::string(client.key.bytes()));
  const auto [entry, is_new] =
      reported_.emplace(client.reported_at_login, outline_.reported_size());
  if (is_new) encode(*client.reported_at_login, *outline_.add_reported());
  to.set_reported_at_login(entry->second);
}

void OutlineWriter::add(const ServerOutline& server) {
  const ServerIdentity& identity = server.identity;
  handover::Server& to = *outline_.add_servers();
  to.set_id(identity.id);
  encode(*server.route, *to.mutable_route());
  to.set_replication(encode_enum<handover::Replication>(server.replication));
  to.set_host(identity.endpoint.host);
  to.set_address(identity.endpoint.address.pack());
  to.set_local(identity.local.pack());
  to.set_tls(identity.tls);
  to.set_cancel_key(identity.cancel_key);
  to.set_defaults(place_of(identity.defaults));
  to.set_connected_at(encode(identity.connected_at));
  to.set_timeline(server.timeline);
}

OutlineReader::OutlineReader(const handover::Outline& outline, Directory& directory)
    : directory_(directory) {
  for (const auto& each : outline.reported())
    reported_.push_back(std::make_shared<Parameters>(decode(each)));
  for (const auto& each : outline.defaults())
    defaults_.push_back(std::make_shared<Defaults>(decode_defaults(each)));
}

RoutePtr OutlineReader::restore(const handover::Route& from) const {
  RoutePtr route = decode(from.name(), directory_);
  if (from.has_defaults()) route->set_defaults(at_place(defaults_, from.defaults()));
  LearntCredentials learnt{from.learnt_secret()};
  if (from.has_learnt_keys()) {
    const handover::ScramKeys& keys = from.learnt_keys();
    learnt.keys = {{keys.salt(), keys.iterations()},
                   decode_digest(keys.client_key()),
                   decode_digest(keys.server_key())};
  }
  route->learn(learnt);
  *route->found_size = static_cast<int>(std::min<std::uint32_t>(from.found_size(), UINT16_MAX));
  route->proven = from.proven();
  *route->server_counts = {from.plain_logins(), from.tls_logins(), from.failed_logins(),
                           from.failing()};
  return route;
}

ClientIdentity OutlineReader::read(const handover::Client& from) const {
  const auto key = CancelKey::parse(from.cancel_key());
  expect_intact(key.has_value());
  return {.id = from.id(),
          .route = decode(from.route(), directory_),
          .user = from.user(),
          .replication = decode_enum(from.replication(), Replication::Logical),
          .console = decode_enum(from.console(), ConsoleRole::Owner),
          .peer = decode_address(from.peer()),
          .tls = from.has_tls()
                     ? std::optional(RelayedTls{from.tls(), decode_address(from.tls_local())})
                     : std::nullopt,
          .connected_at = decode_time(from.connected_at()),
          .key = key.value_or(CancelKey()),
          .reported_at_login = at_place(reported_, from.reported_at_login())};
}

ServerOutline OutlineReader::read(const handover::Server& from) const {
  return {.identity = {.id = from.id(),
                       .endpoint = {from.host(), decode_address(from.address())},
                       .local = decode_address(from.local()),
                       .tls = from.tls(),
                       .cancel_key = from.cancel_key(),
                       .defaults = at_place(defaults_, from.defaults()),
                       .connected_at = decode_time(from.connected_at())},
          .route = decode(from.route(), directory_),
          .replication = decode_enum(from.replication(), Replication::Logical),
          .timeline = from.timeline()};
}

}  // namespace cistern
