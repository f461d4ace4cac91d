#include "pooler/backend/internal_query.h"

#include "pooler/backend/reports.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// Keeps itself alive until it has ended.
class InternalQuery final : Borrower, Alarm, public std::enable_shared_from_this<InternalQuery> {
 public:
  struct Plan {
    Buffer request;
    std::optional<Parameters> settings;  // or else the server's defaults
    Duration timeout{};
    bool bystander = false;         // it leaves the server to its last client
    bool returning = false;         // nobody is to have a server opened while it has this one
    const char* failure = nullptr;  // if set, a failure closes the server, for this reason
    Callback<QueryResult> done;
  };

  InternalQuery(Lender& lender, RoutePtr route, Plan plan)
      : lender_(lender),
        worker_(lender.worker()),
        route_(std::move(route)),
        plan_(std::move(plan)) {}

  static void run(Lease lease, Plan plan) {
    const auto query =
        std::make_shared<InternalQuery>(lease->lender(), lease->route, std::move(plan));
    query->self_ = query;
    query->on_server(std::move(lease));
  }

  void wait_for_server(Duration patience, bool urgent, bool opens = false) {
    self_ = shared_from_this();
    // While a bystander waits, it counts as a server that is coming, so that none is opened for it.
    count_as_returning(plan_.bystander && !opens);
    set_alarm(worker_.loop(), expiry(worker_.now(), patience));
    lender_.borrow(request_.emplace(*route_, static_cast<Borrower&>(*this), worker_.now()), {},
                   urgent);
  }

  void stop_waiting() {
    if (self_ && !lease_) on_alarm();
  }

 private:
  void count_as_returning(bool returning) {
    if (std::exchange(returning_, returning) != returning)
      route_->pool.add_returning(returning ? 1 : -1);
  }

  void on_server(Lease lease) override {
    lease_ = std::move(lease);
    started_at_ = worker_.now();
    count_as_returning(plan_.returning);
    clear_alarm();
    set_alarm(worker_.loop(), expiry(started_at_, plan_.timeout));
    session_ = own_session(*lease_, plan_.settings.value_or(lease_->identity.defaults->settings));
    if (plan_.bystander) {
      session_.id = ClientSession::kBystander;
      ++route_->observed;
    }
    lease_->link_to(*this, session_, replies_, own_rules(), stats_);
    unsent_ = plan_.request.view();
    send();
    if (lease_.link().broken()) on_replies();
  }

  // The request waits while a head start is undone.
  void send() {
    unsent_.remove_prefix(lease_.link().from_client(unsent_, worker_.now()));
    if (!lease_.link().broken()) lease_->flush();
  }

  void on_no_server(const Refusal& refusal) override { finish(refusal); }

  void on_replies() override {
    using enum Link::Result::Kind;
    const std::size_t largest_answer = plan_.bystander ? 256 << 20 : 1 << 20;
    if (!unsent_.empty()) send();
    const Link::Result result = lease_.link().settle();
    if (result.kind == Resend) {
      try_another_server();
    } else if (result.broken()) {
      finish(result.refusal ? *result.refusal
                            : Refusal{std::string(sqlstate::kQueryCanceled), "canceled"});
    } else if (replies_.size() > largest_answer) {
      finish(Refusal{std::string(sqlstate::kProgramLimitExceeded), "the answer is too large"});
    } else if (!lease_.link().running() && lease_->in_step()) {
      finish(first_error(replies_.view()));
    }
  }

  void try_another_server() {
    DCHECK(!plan_.bystander);  // which gets no prelude
    lease_.close(kNotRestored);
    if (!request_) return finish(Refusal{std::string(sqlstate::kConnectionFailure), kNotRestored});
    lender_.borrow(*request_, {}, true);
  }

  void on_server_lost() override {
    finish(
        first_error(replies_.view())
            .value_or(Refusal{std::string(sqlstate::kConnectionFailure), "server conn crashed?"}));
  }

  void on_alarm() override {
    finish(Refusal{std::string(sqlstate::kConnectionFailure), "no answer from the server in time"});
  }

  void describe_link(ConnectionInfo& server) override {
    if (plan_.failure != nullptr) server.state = "tested";
  }

  void finish(std::optional<Refusal> failure) {
    const auto self = std::move(self_);
    clear_alarm();
    request_.reset();
    const bool failed = failure.has_value();
    QueryResult result = std::unexpected(
        QueryFailure{std::move(failure).value_or(Refusal{}), static_cast<bool>(lease_)});
    if (!failed)
      result = {std::string(replies_.view()),        session_.reported,
                elapsed(started_at_, worker_.now()), lease_->identity.connected_at,
                lease_->identity.endpoint.address,   lease_->identity.defaults->postmaster};
    if (plan_.bystander && plan_.done)
      std::exchange(plan_.done, nullptr)(std::exchange(result, {}));
    if (lease_) end_lease(failed);
    count_as_returning(false);
    if (plan_.done) plan_.done(std::move(result));
  }

  void end_lease(bool failed) {
    const Link& link = lease_.link();
    if (link.at_rest() && !link.broken() && lease_->in_step() &&
        !(failed && plan_.failure != nullptr)) {
      lease_.release();
    } else {
      lease_.close(plan_.failure != nullptr ? plan_.failure : "the pooler's own query failed");
    }
    // The server reaches its pool only in the loop's next pass.
    if (plan_.bystander) worker_.loop().post([route = route_] { --route->observed; });
  }

  Lender& lender_;
  Worker& worker_;
  const RoutePtr route_;
  Plan plan_;
  std::shared_ptr<InternalQuery> self_;
  std::optional<ServerRequest> request_;
  Lease lease_;
  std::string_view unsent_;  // of the request
  Time started_at_;
  bool returning_ = false;  // as the pool has been told
  ClientSession session_;
  Stats stats_;
  Buffer replies_;
};

// What the pooler asks of a server between two clients.
InternalQuery::Plan bystander_plan(std::string_view sql, const Worker& worker) {
  InternalQuery::Plan plan{
      .timeout = worker.settings().server_connect_timeout, .bystander = true, .returning = true};
  Writer(plan.request, frontend::kQuery).text(sql);
  return plan;
}

void maintain(Lease lease, std::string_view sql, const char* failure) {
  InternalQuery::Plan plan = bystander_plan(sql, lease->lender().worker());
  // A shared pipeline leaves its session read-only, which the operator's SQL does not expect.
  plan.bystander = lease->session.last_client != ClientSession::kOwn;
  if (plan.bystander) plan.settings = lease->session.settings;
  plan.failure = failure;
  InternalQuery::run(std::move(lease), std::move(plan));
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
  session.id = ClientSession::kOwn;
  session.settings = std::move(settings);
  session.reported = {server.identity.defaults, &server.identity.defaults->reported};
  session.reported_at_login = session.reported;
  return session;
}

void check_server(Lease lease) {
  const RoutePtr route = lease->route;
  const std::string& sql = lease->lender().worker().settings().server_check_query;
  maintain(std::move(lease), sql == "<empty>" ? "" : sql, "server check failed");
  route->pool.add_returning(-1);  // the query counts it now
}

void reset_server(Lease lease, std::string_view sql) {
  doubt_settings(*lease);
  maintain(std::move(lease), sql, "reset query failed");
}

void undo_head_start(Lease lease) {
  InternalQuery::Plan plan = bystander_plan("", lease->lender().worker());
  plan.request.clear();  // the link sends all that it takes
  InternalQuery::run(std::move(lease), std::move(plan));
}

void try_settings(Lease lease, Parameters settings, Callback<QueryResult> done) {
  InternalQuery::Plan plan{.settings = std::move(settings),
                           .timeout = lease->lender().worker().settings().client_login_timeout,
                           .done = std::move(done)};
  write_empty(plan.request, frontend::kSync);
  InternalQuery::run(std::move(lease), std::move(plan));
}

std::shared_ptr<void> run_query(Lender& lender, RoutePtr route, std::string_view sql,
                                std::string_view argument, Callback<QueryResult> done) {
  const Duration timeout = lender.worker().settings().client_login_timeout;
  InternalQuery::Plan plan{.timeout = timeout, .done = std::move(done)};
  Writer(plan.request, frontend::kParse).text("").text(sql).u16(0);
  Writer(plan.request, frontend::kBind).text("").text("").u16(0).u16(1).value(argument).u16(0);
  Writer(plan.request, frontend::kExecute).text("").u32(2);
  write_empty(plan.request, frontend::kSync);
  const auto query = std::make_shared<InternalQuery>(lender, std::move(route), std::move(plan));
  query->wait_for_server(timeout, false);
  return {nullptr, [weak = std::weak_ptr(query)](void*) {
            if (const auto waiting = weak.lock()) waiting->stop_waiting();
          }};
}

void observe(Lease lease, std::string_view sql, Callback<QueryResult> done) {
  InternalQuery::Plan plan = bystander_plan(sql, lease->lender().worker());
  plan.done = std::move(done);
  InternalQuery::run(std::move(lease), std::move(plan));
}

void observe(Lender& lender, RoutePtr route, std::string_view sql, bool brief,
             Callback<QueryResult> done) {
  InternalQuery::Plan plan = bystander_plan(sql, lender.worker());
  plan.returning = brief;
  plan.done = std::move(done);
  if (Lease lease = lender.try_borrow(*route, true)) {
    Server& server = *lease;
    InternalQuery::run(std::move(lease), std::move(plan));
    server.stays_idle = true;
    return;
  }
  std::make_shared<InternalQuery>(lender, std::move(route), std::move(plan))
      ->wait_for_server(std::chrono::milliseconds(brief ? 300 : 1000), brief);
}

void ask_ahead(Lender& lender, RoutePtr route, std::string_view sql, Callback<QueryResult> done) {
  InternalQuery::Plan plan = bystander_plan(sql, lender.worker());
  plan.timeout = lender.worker().settings().host_check_timeout;
  plan.done = std::move(done);
  std::make_shared<InternalQuery>(lender, std::move(route), std::move(plan))
      ->wait_for_server(std::chrono::seconds(1), true, true);
}

void clean_up_after_client(Lease lease) {
  const Link& link = lease.link();
  if (lease->replication != Replication::None) return lease.close("replication connection ended");
  if (!link.at_rest() || link.broken() || !lease->in_step()) {
    return lease.close("client disconnect while server was not ready");
  }
  if (lease->cancelling()) return lease.close("a cancel request may still arrive");
  if (link.pins().has(Pin::Load)) return lease.close("a library was loaded");
  if (link.leaves_state() && !lease->session.baseline.outlasts_discard()) {
    return lease.close("a reset would undo connect_query or a login trigger");
  }
  if (const char* reason = lease->close_reason) return lease.close(reason);

  const std::string& reset = lease->lender().worker().settings().server_reset_query;
  if (link.mode() == PoolMode::Session) {
    if (!reset.empty()) return reset_server(std::move(lease), reset);
    doubt_settings(*lease);
  } else if (link.leaves_state()) {
    return reset_server(std::move(lease), "DISCARD ALL");
  }
  lease.release();
}

}  // namespace cistern
