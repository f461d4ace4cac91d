#include "pooler/session/sequences.h"

#include <fmt/format.h>

#include "pooler/config/text.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::string_view kNoticePrefix = "_cistern_sequence ";
constexpr std::size_t kMostNames = 64;
constexpr std::size_t kMostRemembered = 1000;

// Whether the request at the front, which has failed, is this one or makes the server skip it.
bool error_reaches(ReplyQueue& queue, std::uint64_t number) {
  if (number < queue.answered()) return false;
  if (queue.front().request == Request::Query) return number == queue.answered();
  for (auto earlier = queue.answered(); earlier < number; ++earlier) {
    if (queue.at(earlier).request == Request::Sync) return false;
  }
  return true;
}

// A name without a schema is also tried in those that the request names.
std::set<std::string> sequences_of(const SqlEffects& request) {
  std::set<std::string> names;
  request.for_each(Fact::Kind::Sequence, [&](const std::string& name) {
    names.insert(name);
    if (name.contains('.')) return;
    request.mentions.for_each([&](Mentions::Use use, std::string_view schema) {
      if (use == Mentions::Use::Schema && schema != "pg_catalog") {
        names.insert(quote_identifier(schema) + '.' + name);
      }
    });
  });
  return names;
}

// lastval does not say which sequence it is of, so a temporary one can bring it back. That must
// fire no event trigger, and the sequence itself must not keep the number.
std::string restore_last_sql(std::int64_t value) {
  return "DO " +
         quote_literal(fmt::format(
             "DECLARE s pg_catalog.text := 'pg_temp._cistern_lastval'; BEGIN DISCARD SEQUENCES;"
             " BEGIN IF EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent <> 'login')"
             " THEN RETURN; END IF; IF pg_catalog.to_regclass(s) IS NULL THEN"
             " CREATE TEMP SEQUENCE _cistern_lastval MINVALUE {}; END IF;"
             " PERFORM pg_catalog.setval(s, '{}', false); PERFORM pg_catalog.nextval(s);"
             " PERFORM pg_catalog.setval(s, 0, false); EXCEPTION WHEN OTHERS THEN END; END",
             INT64_MIN, value));
}

// Whether stored code may ask for an earlier lastval, and may be given it in that way. What takes a
// snapshot must not come before a SET TRANSACTION.
bool can_restore_last(const SqlEffects& request, const Conversation& talk) {
  return request.has(kReadsOldSequence) && request.has(kRunsFunction | kRunsView) &&
         !request.has(kAdvancesSequence | kReadsCurrval) && talk.client->rare().sequences.last &&
         (!request.has(kUtility) || talk.queue.status() == 'I') && talk.server.has_plpgsql &&
         !talk.server.pool->lacks_temp_probe && !talk.server.pool->lacks_catalog;
}

}  // namespace

void Sequences::begin_link() {
  advanced_ = any_ = captured_ = false;
  names_.clear();
  shared_.reset();
}

// Every call is replaced by the value; see answer_sequence_reads.
bool Sequences::is_answered(const SqlEffects& request) const {
  const SequenceValues& known = talk_.client->rare().sequences;
  return !request.has(kUtility | kSequences) && !in_doubt() && known.last &&
         !(request.has(kReadsCurrval) && known.current.empty());
}

// Code may have been made to read them a moment ago, and a scrub spares a server with a cache.
bool Sequences::distrusts_code(const SqlEffects& request) const {
  return talk_.server.has_sequence_cache && request.has(kRunsFunction | kRunsView) &&
         !request.has(kCachedSequence);
}

bool Sequences::reads_for_real(const SqlEffects& request) const {
  return request.has(kCodeReadsSequence | kDynamicSql) || distrusts_code(request) ||
         (request.has(kReadsSequence) && !is_answered(request));
}

bool Sequences::needs_preparing(const SqlEffects& request) const {
  if (!talk_.server.has_sequence_values) return can_restore_last(request, talk_) && !in_doubt();
  if (owns_server()) return false;
  if (reads_for_real(request)) return true;
  if (!request.has(kSequences)) return false;
  return !shared_ || request.has(kAnySequence) ||
         !std::ranges::includes(shared_->names, sequences_of(request));
}

std::string Sequences::prepare(const SqlEffects& request, bool code_may_read) {
  ServerSession& server = talk_.server;
  // A capture takes a snapshot, which must not come before a BEGIN or a SET TRANSACTION.
  const bool may_share = server.has_sequence_cache && server.has_plpgsql && !code_may_read &&
                         !reads_for_real(request) && !request.has(kAnySequence | kUtility);
  if (!may_share) {
    server.has_sequence_cache = false;
    server.sequence_owner = talk_.client->id;
    talk_.client->sequence_server = server.id;
    shared_.reset();
    if (!can_restore_last(request, talk_) || in_doubt()) return "DISCARD SEQUENCES";
    server.has_sequence_values = server.residue.used_temp_tables = true;
    return restore_last_sql(*talk_.client->rare().sequences.last);
  }
  const bool first = !shared_;
  if (first) shared_ = Shared{};
  std::set<std::string> names = sequences_of(request);
  std::erase_if(names,
                [this](const std::string& name) { return !shared_->names.insert(name).second; });
  ++shared_->unanswered;
  return capture_sql(first ? 'b' : 'c', names, false);
}

void Sequences::before(const SqlEffects& request) {
  ServerSession& server = talk_.server;
  if (!request.has(kSequences)) return;
  if (!server.has_sequence_values) {
    server.sequence_owner = talk_.client->id;
    talk_.client->sequence_server = server.id;
  } else if (shared_) {
    server.sequence_owner = talk_.client->sequence_server = 0;
  }
  server.has_sequence_values = true;
  note_advances(request);
}

void Sequences::note_advances(const SqlEffects& request) {
  if (!request.has(kSequences) || (!owns_server() && !shared_)) return;
  talk_.server.has_sequence_cache |= request.has(kCachedSequence);
  advanced_ = true;
  captured_ = false;
  any_ |= request.has(kAnySequence) || names_.size() > kMostNames;
  if (names_.size() <= kMostNames) names_.merge(sequences_of(request));
}

void Sequences::on_error() {
  if (prepared_by_ == 0 || !error_reaches(talk_.queue, prepared_by_)) return;
  talk_.server.sequence_owner = 0;
  talk_.server.has_sequence_values = true;
}

void Sequences::on_discarded() {
  if (talk_.client->rare_state) talk_.client->rare_state->sequences = {};
  talk_.server.has_sequence_cache = false;
  talk_.server.sequence_owner = talk_.client->id;
  talk_.client->sequence_server = talk_.server.id;
  shared_.reset();
}

// What the client was given earlier counts only if nothing has replaced it.
bool Sequences::must_capture_before(const SqlEffects& request) const {
  if (!wants_capture() || captured_) return false;
  if (shared_) {
    return request.has(kReadsSequence | kCodeReadsSequence | kDynamicSql | kAnySequence) ||
           distrusts_code(request) || (request.has(kUtility) && needs_preparing(request));
  }
  return request.has(kReadsSequence | kReadsOldSequence) && !talk_.client->rare().sequences.empty();
}

// currval and lastval fail where they have no value, and only PL/pgSQL can catch that without an
// error in the server's log. INFO reaches a client whatever its client_min_messages.
std::string Sequences::capture_sql(char phase, const std::set<std::string>& names, bool any) const {
  const auto tell = [&](std::string_view oid, std::string_view value) {
    return fmt::format("RAISE INFO '{}{} % %', {}, {};", kNoticePrefix, phase, oid, value);
  };
  const std::string current = fmt::format("BEGIN s := {{}}; {} EXCEPTION WHEN OTHERS THEN END;",
                                          tell("s", "pg_catalog.currval(s)"));
  std::string body = "DECLARE s pg_catalog.oid; t pg_catalog.oid; BEGIN ";
  for (const std::string& name : names) {
    body +=
        fmt::format(fmt::runtime(current), "pg_catalog.to_regclass(" + quote_literal(name) + ")");
  }
  body += "BEGIN " + tell("0", "pg_catalog.lastval()");
  if (const SequenceValues& known = talk_.client->rare().sequences; any) {
    std::vector<std::uint32_t> oids;
    oids.reserve(known.current.size());
    for (const auto& entry : known.current) oids.push_back(entry.first);
    body += fmt::format(
        "FOR t IN SELECT pg_catalog.unnest('{{{}}}'::pg_catalog.oid[]) UNION (SELECT seqrelid FROM"
        " pg_catalog.pg_sequence WHERE pg_catalog.lastval() IS DISTINCT FROM {} LIMIT 200) LOOP {}"
        " END LOOP;",
        fmt::join(oids, ","), known.last ? std::to_string(*known.last) : "NULL",
        fmt::format(fmt::runtime(current), "t"));
  }
  body += fmt::format(
      "EXCEPTION WHEN insufficient_privilege THEN IF t IS NULL THEN {} END IF;"
      " WHEN OTHERS THEN END; RAISE INFO '{}{} end'; END",
      tell("0", "'denied'"), kNoticePrefix, phase);
  return "DO " + quote_literal(body);
}

void Sequences::on_notice(std::string_view text) {
  if (!text.starts_with(kNoticePrefix)) return;
  std::vector<std::string_view> words = text::split(text.substr(kNoticePrefix.size()), ' ');
  words.resize(3);
  const bool after = words[0] == "a";
  if (!after && !shared_) return;
  if (words[1] == "end" && !after) --shared_->unanswered;
  SequenceValues& values = after ? after_ : shared_->before;
  const auto oid = text::whole_number<std::uint32_t>(words[1]);
  const auto value = text::whole_number<std::int64_t>(words[2]);
  last_denied_ |= after && words[2] == "denied" && !after_.last;
  if (!oid || !value) return;
  if (*oid != 0) {
    values.current.try_emplace(*oid, *value);
  } else if (words[0] != "c") {
    values.last = value;
  }
}

bool Sequences::finish_capture() {
  SequenceValues found = std::exchange(after_, {});
  const bool denied = std::exchange(last_denied_, false);
  if (shared_) {
    const SequenceValues& before = shared_->before;
    std::erase_if(found.current, [&](const auto& entry) {
      const auto old = before.current.find(entry.first);
      return old != before.current.end() && old->second == entry.second;
    });
    if (found.current.empty() && found.last == before.last) found.last.reset();
  }
  if (shared_ ? shared_->unanswered > 0 : !owns_server()) found = {};
  if (talk_.queue.idle()) {
    begin_link();
  } else {
    // A portal that is already bound may have yet to run, so the transaction's end captures again.
    captured_ = true;
  }
  if (found.empty() && !denied) return false;
  SequenceValues& values = talk_.client->change_rare().sequences;
  const SequenceValues old = values;
  if (found.last || denied) values.last = found.last;
  if (values.current.size() >= kMostRemembered) values.current.clear();
  for (const auto& [oid, value] : found.current) values.current[oid] = value;
  return values != old || denied;
}

}  // namespace cistern
