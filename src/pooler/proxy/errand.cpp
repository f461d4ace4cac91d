#include "pooler/proxy/errand.h"

#include "pooler/proxy/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

std::optional<Refusal> first_error(std::string_view replies) {
  while (const auto message = take_message(replies)) {
    if (message->type != backend::kError) continue;
    return Refusal{std::string(error_field(message->body(), 'C')),
                   std::string(error_field(message->body(), 'M'))};
  }
  return std::nullopt;
}

// Settings may have changed unseen: makes the next client's prelude set again whatever the server
// is known to have had.
void doubt_settings(Server& server) {
  const Parameters known = server.session.settings;
  known.for_each([&](auto name, auto) { server.session.settings.set(name, "\x01unknown"); });
}

}  // namespace

const SessionRules& own_rules() {
  static const SessionRules rules;
  return rules;
}

ClientSession own_session(const Server& server, Parameters settings) {
  ClientSession session;
  session.id = UINT64_MAX;
  session.settings = std::move(settings);
  session.reported = {server.defaults, &server.defaults->reported};
  session.reported_at_login = session.reported;
  return session;
}

void clean_up_after_client(Worker& worker, Server& server) {
  Link& link = server.link();
  if (server.replication != Replication::None) {
    return server.leave_to_close("replication connection ended");
  }
  if (!link.at_rest() || link.refusal() || !server.in_step()) {
    return server.leave_to_close("client disconnect while server was not ready");
  }
  if (link.state().pins().has(Pin::Load)) return server.leave_to_close("a library was loaded");
  if (const char* reason = server.close_reason) return server.leave_to_close(reason);
  const std::string& reset = worker.settings().server_reset_query;
  if (link.mode() == PoolMode::Session) {
    if (!reset.empty()) return Errand::reset(worker, server, reset);
    doubt_settings(server);
  } else if (link.state().leaves_state()) {
    return Errand::reset(worker, server, "DISCARD ALL");
  }
  worker.release(server);
}

void Errand::check(Worker& worker, Server& server) {
  const std::string& sql = worker.settings().server_check_query;
  tend(worker, server, sql == "<empty>" ? "" : sql, "server check failed");
}

void Errand::reset(Worker& worker, Server& server, std::string_view sql) {
  server.route->pool.add_tended(1);
  doubt_settings(server);
  tend(worker, server, sql, "reset query failed");
}

void Errand::tend(Worker& worker, Server& server, std::string_view sql, const char* on_failure) {
  auto* errand = new Errand(worker, server.route, nullptr);
  errand->close_on_failure_ = on_failure;
  Writer(errand->request_, frontend::kQuery).text(sql);
  worker.set_alarm(*errand, expiry(worker.now(), worker.settings().server_connect_timeout));
  errand->begin(server, server.session.settings);
}

void Errand::try_settings(Worker& worker, Server& server, Parameters settings, Done done) {
  auto* errand = new Errand(worker, server.route, std::move(done));
  write_empty(errand->request_, frontend::kSync);
  worker.set_alarm(*errand, expiry(worker.now(), worker.settings().client_login_timeout));
  errand->begin(server, std::move(settings));
}

void Errand::query(Worker& worker, std::shared_ptr<Route> route, std::string_view sql,
                   std::string_view argument, Errand*& handle, Done done) {
  Errand* errand = handle = new Errand(worker, std::move(route), std::move(done));
  Buffer& request = errand->request_;
  Writer(request, frontend::kParse).text("").text(sql).u16(0);
  Writer(request, frontend::kBind).text("").text("").u16(0).u16(1).value(argument).u16(0);
  Writer(request, frontend::kExecute).text("").u32(2);
  write_empty(request, frontend::kSync);
  errand->since = worker.now();
  worker.set_alarm(*errand, expiry(worker.now(), worker.settings().client_login_timeout));
  worker.borrow(*errand->route_, *errand);
}

void Errand::begin(Server& server, Parameters settings) {
  server_ = &server;
  route_->refresh_lane(worker_.index(), worker_.runtime());
  session_ = own_session(server, std::move(settings));
  server.link_to(*this, session_, replies_, own_rules(), stats_);
  server.link().from_client(request_.view(), worker_.now());
  server.flush();
}

void Errand::on_replies() {
  constexpr std::size_t kLargestAnswer = 1 << 20;
  Link& link = server_->link();
  const Link::Standing standing = link.settle();
  if (standing == Link::Standing::Broken) {
    finish(link.refusal().value_or(Refusal{std::string(sqlstate::kQueryCanceled), "canceled"}));
  } else if (replies_.size() > kLargestAnswer) {
    finish(Refusal{std::string(sqlstate::kProgramLimitExceeded), "the answer is too large"});
  } else if (!link.running() && server_->in_step()) {
    finish(first_error(replies_.view()));
  }
}

void Errand::on_server_lost() {
  finish(first_error(replies_.view())
             .value_or(Refusal{std::string(sqlstate::kConnectionFailure), "server conn crashed?"}));
}

void Errand::on_alarm() {
  if (server_ == nullptr) route_->pool.withdraw(*this);
  finish(Refusal{std::string(sqlstate::kConnectionFailure), "no answer from the server in time"});
}

void Errand::finish(std::optional<Refusal> failure) {
  worker_.clear_alarm(*this);
  const bool had_server = server_ != nullptr;
  if (had_server) {
    const bool tending = close_on_failure_ != nullptr;
    if (server_->link().at_rest() && !server_->link().refusal() && server_->in_step() &&
        !(failure && tending)) {
      worker_.release(*server_);
    } else {
      server_->leave_to_close(tending ? close_on_failure_ : "the pooler's own query failed");
    }
    if (tending) route_->pool.add_tended(-1);
  }
  if (done_ && failure) {
    done_(std::unexpected(Failure{std::move(*failure), had_server}));
  } else if (done_) {
    done_(Answer{std::string(replies_.view()), session_.reported});
  }
  delete this;
}

void Errand::describe_link(ConnectionInfo& server) {
  if (close_on_failure_ != nullptr) server.state = "tested";
}

}  // namespace cistern
