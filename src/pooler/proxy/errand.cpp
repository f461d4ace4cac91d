#include "pooler/proxy/errand.h"

#include "pooler/proxy/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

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
  session.id = ClientSession::kOwn;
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
  if (link.state().leaves_state() && !server.session.baseline.outlasts_discard()) {
    return server.leave_to_close("a reset would undo connect_query or a login trigger");
  }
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
  errand->tended_ = errand->observes_ = true;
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
  errand->borrows_ = true;
  worker.set_alarm(*errand, expiry(worker.now(), worker.settings().client_login_timeout));
  worker.borrow(*errand->route_, *errand);
}

void Errand::observe(Worker& worker, Server& server, std::string_view sql, Done done) {
  auto* errand = new Errand(worker, server.route, std::move(done));
  errand->observes_ = true;
  Writer(errand->request_, frontend::kQuery).text(sql);
  errand->on_server(server);
}

void Errand::observe(Worker& worker, const std::shared_ptr<Route>& route, std::string_view sql,
                     bool brief, Done done) {
  auto* errand = new Errand(worker, route, std::move(done));
  errand->observes_ = true;
  errand->brief_ = brief;
  Writer(errand->request_, frontend::kQuery).text(sql);
  if (Server* server = worker.try_borrow(*route, true)) {
    errand->on_server(*server);
    server->stays_idle = true;
    return;
  }
  errand->set_tended(true);
  errand->since = worker.now();
  worker.set_alarm(*errand, worker.now() + std::chrono::milliseconds(brief ? 300 : 1000));
  worker.borrow(*route, *errand, {}, brief);
}

void Errand::set_tended(bool tended) {
  if (std::exchange(tended_, tended) != tended) route_->pool.add_tended(tended ? 1 : -1);
}

void Errand::on_server(Server& server) {
  if (observes_) {
    set_tended(brief_);
    worker_.clear_alarm(*this);
    worker_.set_alarm(*this, expiry(worker_.now(), worker_.settings().server_connect_timeout));
  }
  begin(server, server.defaults->settings);
}

void Errand::retry() {
  std::exchange(server_, nullptr)->leave_to_close(kNotRestored);
  if (borrows_) return worker_.borrow(*route_, *this, {}, true);
  finish(Refusal{std::string(sqlstate::kConnectionFailure), kNotRestored});
}

void Errand::begin(Server& server, Parameters settings) {
  server_ = &server;
  since = worker_.now();
  route_->refresh_lane(worker_.index(), worker_.runtime());
  session_ = own_session(server, std::move(settings));
  if (observes_) ++route_->observed;
  if (observes_) session_.id = ClientSession::kBystander;
  server.link_to(*this, session_, replies_, own_rules(), stats_);
  server.link().from_client(request_.view(), worker_.now());
  if (server.link().setback() == Setback::Retry) return retry();
  server.flush();
}

void Errand::on_replies() {
  const std::size_t largest_answer = observes_ ? 256 << 20 : 1 << 20;
  Link& link = server_->link();
  const Link::Standing standing = link.settle();
  if (link.setback() == Setback::Retry) {
    retry();
  } else if (standing == Link::Standing::Broken) {
    finish(link.refusal().value_or(Refusal{std::string(sqlstate::kQueryCanceled), "canceled"}));
  } else if (replies_.size() > largest_answer) {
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

// An observer records what it found before the server goes to the next waiter.
void Errand::finish(std::optional<Refusal> failure) {
  worker_.clear_alarm(*this);
  const bool tending = close_on_failure_ != nullptr;
  const bool failed = failure.has_value();
  const auto report = [&] {
    if (done_ && failure) {
      done_(std::unexpected(Failure{std::move(*failure), server_ != nullptr}));
    } else if (done_) {
      done_(Answer{std::string(replies_.view()), session_.reported, elapsed(since, worker_.now())});
    }
  };
  if (observes_) report();
  if (server_ != nullptr) {
    if (server_->link().at_rest() && !server_->link().refusal() && server_->in_step() &&
        !(failed && tending)) {
      worker_.release(*server_);
    } else {
      server_->leave_to_close(tending ? close_on_failure_ : "the pooler's own query failed");
    }
  }
  set_tended(false);
  // The server reaches its pool only in the loop's next pass.
  if (observes_ && server_ != nullptr) worker_.post([route = route_] { --route->observed; });
  if (!observes_) report();
  delete this;
}

void Errand::describe_link(ConnectionInfo& server) {
  if (close_on_failure_ != nullptr) server.state = "tested";
}

}  // namespace cistern
