#include "pooler/simulator/glue_server.h"

#include "pooler/simulator/glue_pooler.h"
#include "pooler/wire/writer.h"

namespace cistern::simulator {

std::shared_ptr<const Parameters> default_parameters() {
  auto parameters = std::make_shared<Parameters>();
  parameters->set("application_name", "");
  return parameters;
}

GlueServer::GlueServer(World& world, GluePooler& pooler, std::uint64_t its_id, Backend& its_backend,
                       std::size_t its_host, Permit permit)
    : Socket(world, fmt::format("the pooler, from backend {}", its_id)),
      backend(its_backend),
      host(its_host),
      pooler_(pooler),
      permit_(std::move(permit)) {
  id = session_.id = its_id;
  session_.reported = *default_parameters();
  session_.version = 17;
  session_.has_plpgsql = true;
  session_.pool = &pooler.context();
  connect(backend);
  set_reading(false);
}

void GlueServer::link_to(GlueClient& client, ClientSession& its_session,
                         const SessionRules& rules) {
  require(client_ == nullptr && !resetting_for_ && !hanging_up_, "a server was lent twice");
  if (std::exchange(last_client_, its_session.id) != its_session.id) {
    world_.count(Count::ChangesOfClient);
  }
  client_ = &client;
  awaited = false;
  link_.begin(its_session, client.out(), rules, stats_);
  set_reading(true);
}

void GlueServer::release(int worker) {
  require(backend.closed() || (backend.at_rest(out().view()) && !has_news()),
          "a server was released in the middle of its work");
  // Names that wait to be closed are not statements that anyone can use.
  const auto copies = backend.sql().count_statements(kOwnPrefix) -
                      std::ssize(session_.statements.strays) -
                      backend.sql().count_statements("_cistern_aside");
  require(copies <= pooler_.most_statements(), "a server has more than max_prepared_statements");
  if (session_.spoilt) return hang_up();
  client_ = nullptr;
  settings_hash = session_.settings.hash();
  has_definitions = !session_.residue.defined.empty();
  set_reading(false);
  pooler_.release(*this, worker);
}

void GlueServer::reset(int worker) {
  static const SessionRules own_rules;
  client_ = nullptr;
  resetting_for_ = worker;
  pooler_.pool().add_tended(1);
  own_session_ = {.id = ClientSession::kOwn, .settings = session_.settings};
  own_session_.reported = own_session_.reported_at_login = default_parameters();
  link_.begin(own_session_, own_replies_, own_rules, stats_);
  Buffer request;
  Writer(request, frontend::kQuery).text("DISCARD ALL");
  link_.from_client(request.view(), world_.now());
  set_reading(true);
  flush();
}

void GlueServer::end_reset() {
  const int worker = *std::exchange(resetting_for_, std::nullopt);
  own_replies_.clear();
  pooler_.pool().add_tended(-1);
  link_.at_rest() && in_step() ? release(worker) : hang_up();
}

// The permit is held until the backend has gone.
void GlueServer::hang_up() {
  client_ = nullptr;
  hanging_up_ = true;
  if (closed()) return permit_.reset();
  permit_->begin_closing();
  set_reading(true);
  if (link_.requests().streaming() > 0 || link_.running()) return backend.abort();
  write_empty(out(), frontend::kTerminate);
  flush();
}

void GlueServer::cut_off() {
  if (!backend.closed()) world_.count(Count::ServersCutOff);
  backend.abort();
  set_reading(client_ != nullptr || resetting_for_ || hanging_up_);
}

void GlueServer::on_data(std::string_view bytes) {
  if (hanging_up_) return;
  feed(in_, bytes, [this](std::string_view all) { return link_.from_server(all, world_.now()); });
  if (client_ != nullptr) return client_->on_replies();
  require(link_.settle() != Link::Standing::Broken, "a reset broke its link");
  if (!link_.running() && in_step()) end_reset();
}

void GlueServer::on_closed() {
  if (client_ != nullptr) return client_->on_server_lost();
  resetting_for_ ? end_reset() : hang_up();
}

void GlueServer::on_drained() {
  if (client_ != nullptr) client_->advance();
}

}  // namespace cistern::simulator
