#include "pooler/queries/query_meter.h"

#include <algorithm>
#include <span>

#include "pooler/queries/request_sql.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

// The number at the end of a tag such as "INSERT 0 7"; 0 if it has none.
std::uint64_t rows_in(std::string_view body) {
  std::uint64_t rows = 0;
  for (const char c : body) {
    if (c != '\0') rows = c >= '0' && c <= '9' ? 10 * rows + (c - '0') : 0;
  }
  return rows;
}

bool has_enough(const Message& message) {
  constexpr std::size_t kHeaderAndName = 1 << 10;
  return message.whole() || message.bytes.size() >= kLongestFingerprinted + kHeaderAndName;
}

}  // namespace

StatementObserver::Verdict QueryMeter::before_request(const Message& message) {
  QueryTable& table = *subject_.table;
  Reader reader(message.body());
  switch (message.type) {
    case frontend::kQuery:
    case frontend::kParse:
      next_ = nullptr;
      if (!table.is_wanted()) return Verdict::Send;  // so that a name's old meaning is forgotten
      if (!has_enough(message)) return Verdict::NeedsBytes;
      if (message.type == frontend::kParse) reader.text();
      next_ = &table.identify(scope_, sql_of(reader.rest()));
      if (message.type == frontend::kParse) return Verdict::Send;
      break;
    case frontend::kBind:
      reader.text();
      reader.text();
      if (!reader.ok() && !has_enough(message)) return Verdict::NeedsBytes;
      next_ = table.is_wanted() ? bound_by(message) : nullptr;
      break;
    case frontend::kExecute: next_ = portals_.find(reader.text()); return Verdict::Send;
    case frontend::kClose:
      if (!message.whole()) return Verdict::NeedsBytes;
      if (reader.byte() == 'S') statements_.set(reader.text(), nullptr);
      return Verdict::Ignore;
    default: return Verdict::Ignore;
  }
  const bool blocked = next_ != nullptr && table.is_blocked(next_->fingerprint);
  return blocked ? Verdict::Block : Verdict::Send;
}

QueryRecord* QueryMeter::bound_by(const Message& bind) {
  const ClientSession& client = *subject_.client;
  Reader reader(bind.body());
  reader.text();
  const std::string_view name = reader.text().substr(0, kMaxNameLength);
  if (subject_.translates && !name.empty()) {
    const auto found = client.statements.find(absl::string_view(name.data(), name.size()));
    return found != client.statements.end() ? &subject_.table->identify(scope_, *found->second)
                                            : nullptr;
  }
  QueryRecord* parsed_here = statements_.find(name);
  if (parsed_here != nullptr || !name.empty() || client.unnamed.empty()) return parsed_here;
  return &subject_.table->identify(scope_, sql_of(client.unnamed));
}

void QueryMeter::after_request(const Message& message, Sent sent, Time now) {
  Reader reader(message.body());
  const std::string_view name = message.type != frontend::kQuery ? reader.text() : "";
  if (message.type == frontend::kBind) {
    portals_.set(name, next_);
  } else if (message.type != frontend::kExecute && (name.empty() || !subject_.translates)) {
    statements_.set(name, message.type == frontend::kParse ? next_ : nullptr);
  }
  if (next_ == nullptr) return;

  if (runs_.size() > counted_ && !runs_.back().executes && runs_.back().record.get() == next_) {
    runs_.back().sent.end = sent.end;
    runs_.back().sent.blocked |= sent.blocked;
  } else {
    runs_.push_back({QueryRef(next_), sent, now});
    if (subject_.waiters > 0) {
      --subject_.waiters;
      next_->counts.wait += subject_.wait;
    }
  }
  runs_.back().executes = message.type == frontend::kQuery || message.type == frontend::kExecute;
  if (message.type == frontend::kExecute) runs_.back().row_limit = reader.u32();
}

QueryMeter::Run* QueryMeter::run_from(std::uint64_t request) {
  while (cursor_ < runs_.size() && runs_[cursor_].sent.end <= request) ++cursor_;
  return cursor_ < runs_.size() && runs_[cursor_].sent.first <= request ? &runs_[cursor_] : nullptr;
}

void QueryMeter::on_result(const Message& message, std::uint64_t request, std::size_t bytes) {
  Run* run = run_from(request);
  if (run == nullptr) return;
  run->ended = true;
  QueryCounts& counts = run->record->counts;
  counts.rows +=
      message.type == backend::kPortalSuspended ? run->row_limit : rows_in(message.body());
  counts.bytes += bytes;
}

std::optional<Refusal> QueryMeter::on_error(std::string_view code, std::uint64_t request) {
  // A shared read that has tried to write is sent again, and its client never sees this.
  if (subject_.client->id == ClientSession::kOwn && code == "25006") return std::nullopt;
  if (subject_.errors != nullptr) subject_.errors->fetch_add(1, std::memory_order_relaxed);
  if (code == sqlstate::kLockNotAvailable || code == sqlstate::kQueryCanceled) ++timeouts_;
  Run* run = run_from(request);
  if (run != nullptr && run->sent.blocked) {
    Refusal error = block_error(run->record->fingerprint);
    run->record->counts.add_error(error.code);
    return error;
  }
  if (run != nullptr) run->ended = true;
  // Between two runs it is a Describe's, or that of the commit at a Sync.
  QueryRecord* cause = run != nullptr       ? run->record.get()
                       : cursor_ > counted_ ? runs_[cursor_ - 1].record.get()
                                            : last_.get();
  if (cause != nullptr) cause->counts.add_error(code);
  return std::nullopt;
}

void QueryMeter::on_answered(std::uint64_t request, Time now) {
  run_from(request);
  if (cursor_ == counted_) return;
  const std::span over = std::span(runs_).subspan(counted_, cursor_ - counted_);
  // Drivers send BEGIN along with the first statement, whose time it is.
  const bool alone = runs_.size() - counted_ == 1;
  const auto is_timed = [&](const Run& run) {
    return run.ended && (alone || !run.record->only_begins);
  };
  const auto sharers = alone ? 1 : std::ranges::count_if(over, is_timed);
  for (const Run& run : over) {
    if (!run.ended) continue;
    const Duration took =
        is_timed(run) ? elapsed(std::max(run.sent_at, free_at_), now) : Duration();
    count(run, sharers > 1 ? took / sharers : took);
  }
  if (sharers > 0) free_at_ = now;
  last_ = std::move(over.back().record);
  counted_ = cursor_;
  if (2 * counted_ < runs_.size()) return;
  runs_.erase(runs_.begin(), runs_.begin() + static_cast<std::ptrdiff_t>(counted_));
  counted_ = cursor_ = 0;
}

void QueryMeter::count(const Run& run, Duration took) const {
  QueryCounts& counts = run.record->counts;
  ++counts.calls;
  counts.time += took;
  counts.latencies.add(took);
  counts.hosts.add(host_);
}

void QueryMeter::on_pin(std::uint64_t fingerprint) {
  QueryRecord* cause = subject_.table->find(scope_, fingerprint);
  if (cause == nullptr) cause = runs_.size() > counted_ ? runs_.back().record.get() : last_.get();
  if (cause != nullptr) ++cause->counts.pins;
}

void QueryMeter::end(bool resent, Time now) {
  if (!resent && counted_ < runs_.size() && runs_[counted_].executes) {
    const Run& run = runs_[counted_];
    if (!run.ended) run.record->counts.add_error(sqlstate::kConnectionFailure);
    count(run, elapsed(std::max(run.sent_at, free_at_), now));
  }
  runs_.clear();
  counted_ = cursor_ = 0;
  last_ = {};
  statements_.clear();
  portals_.clear();
}

const QueryRecord* QueryMeter::running() const {
  const auto unfinished = std::span(runs_).subspan(counted_);
  if (unfinished.empty()) return nullptr;
  return unfinished[unfinished.size() > 1 && unfinished[0].record->only_begins ? 1 : 0]
      .record.get();
}

bool QueryMeter::runs_only_blocked() const {
  const auto may_be_hit = [this](const Run& run) {
    return run.record->only_begins || subject_.table->is_blocked(run.record->fingerprint);
  };
  const QueryRecord* record = running();
  return record != nullptr && subject_.table->is_blocked(record->fingerprint) &&
         std::ranges::all_of(std::span(runs_).subspan(counted_), may_be_hit);
}

}  // namespace cistern
