#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "insights/findings/rules.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

constexpr std::int64_t kStillSeenWithin = 3;  // seconds
constexpr std::size_t kLongestQuote = 200;

std::string sql_literal(const std::string& text) {
  return (text.contains('\\') ? "E'" : "'") +
         absl::StrReplaceAll(text, {{"'", "''"}, {"\\", "\\\\"}}) + "'";
}

bool is_session(const Session& culprit) { return !culprit.names[Dimension::Sql].empty(); }

std::string subject_of(const Session& culprit) {
  if (is_session(culprit)) return fmt::format("Session {}", culprit.pid);
  const bool named = culprit.state == kPreparedTransaction || culprit.state == kReplicationSlot;
  return fmt::format("The {} \"{}\"", named ? culprit.state : "standby", culprit.handle);
}

std::vector<std::string> describe_culprit(const Session& culprit) {
  const auto& names = culprit.names;
  if (!is_session(culprit)) {
    std::vector<std::string> lines = {
        fmt::format("Unchanged for at least {}", seconds_text(culprit.transaction_seconds))};
    if (!names[Dimension::Database].empty()) {
      lines.push_back("In the database " + names[Dimension::Database]);
    }
    return lines;
  }
  std::string state = fmt::format("{} for {}", culprit.state.empty() ? "at work" : culprit.state,
                                  seconds_text(culprit.state_seconds));
  state[0] = absl::ascii_toupper(state[0]);
  if (culprit.transaction_seconds >= 0) {
    state += fmt::format("; transaction age {}", seconds_text(culprit.transaction_seconds));
  }
  return {fmt::format("User {} in {}, application {}, from {}", names[Dimension::User],
                      names[Dimension::Database], names[Dimension::Application],
                      names[Dimension::Host]),
          std::move(state), "Last statement: " + shorten(names[Dimension::Sql], kLongestQuote)};
}

// The column of pg_stat_activity that `started` was read from.
std::string_view start_column(const Session& culprit) {
  if (culprit.transaction_seconds >= 0) return "xact_start";
  return culprit.state == kFailedTransaction ? "state_change" : "backend_start";
}

void prescribe(const Session& culprit, Finding& finding) {
  if (culprit.state == kPreparedTransaction) {
    finding.advice =
        "Ask its transaction manager whether to commit it. To discard it, run in its database:";
    finding.command = fmt::format("ROLLBACK PREPARED {};", sql_literal(culprit.handle));
  } else if (culprit.state == kReplicationSlot) {
    finding.advice = "Get its consumer going again. If that is gone for good, drop the slot:";
    finding.command =
        fmt::format("SELECT pg_drop_replication_slot({});", sql_literal(culprit.handle));
  } else if (!is_session(culprit)) {
    finding.advice =
        "End the oldest transaction on that standby, or turn off its hot_standby_feedback.";
  } else {
    finding.advice = "Have its application finish. To end it and roll its work back:";
    // By the time it is run, the process may serve another client of a pooler, or be a new one.
    finding.command = fmt::format(
        "SELECT pg_terminate_backend({0}) FROM pg_stat_activity WHERE pid = {0} "
        "AND {1} < to_timestamp({2});",
        culprit.pid, start_column(culprit), culprit.started + 1);
  }
}

Finding accuse(const Session& culprit, bool ongoing) {
  const std::string subject = subject_of(culprit);
  Finding finding{.evidence = describe_culprit(culprit)};
  if (culprit.blame == Blame::Blocking) {
    finding.kind = "blocking";
    finding.title = fmt::format("{} {} {}", subject, ongoing ? "blocks" : "blocked",
                                count_text(culprit.victims, "session"));
    finding.moment = culprit.seen;
  } else if (culprit.blame == Blame::IdleTransaction) {
    finding.kind = "idle_transaction";
    finding.severity = culprit.state_seconds >= 300 ? Severity::Problem : Severity::Notice;
    finding.title = fmt::format("{} {} idle in a transaction", subject, ongoing ? "sits" : "sat");
  } else {
    finding.kind = "vacuum_held_back";
    const bool grave = culprit.xid_age >= 10'000'000 || culprit.transaction_seconds >= 3600;
    finding.severity = grave ? Severity::Problem : Severity::Notice;
    finding.title = fmt::format("{} {} back vacuum", subject, ongoing ? "holds" : "held");
    finding.evidence.push_back(fmt::format("Rows deleted in the last {} cannot be removed",
                                           count_text(culprit.xid_age, "transaction")));
  }
  return finding;
}

}  // namespace

void find_culprit_sessions(const Evidence& evidence, Findings& findings) {
  const auto last = last_step_with(evidence.recent, metric::kSamples);
  const auto is_ongoing = [&](const Session& culprit) {
    return last && culprit.seen >= evidence.recent.start(*last) - kStillSeenWithin;
  };
  // What goes on is told as it is now, and not as it was at its worst.
  std::vector<Session> culprits;
  std::ranges::copy_if(evidence.recent.culprits, std::back_inserter(culprits), is_ongoing);
  std::ranges::sort(culprits, {}, [](const Session& each) {
    return std::tuple(each.blame, -each.victims, -each.xid_age, -each.state_seconds, each.pid);
  });
  std::ranges::copy(evidence.view.culprits, std::back_inserter(culprits));

  std::set<std::tuple<Blame, std::int64_t, std::int64_t, std::string>> told;
  std::map<Blame, int> counts;
  for (const Session& culprit : culprits) {
    const bool ongoing = is_ongoing(culprit);
    const auto key = [&](Blame blame) {
      return std::tuple(blame, culprit.pid, culprit.started, culprit.handle);
    };
    if (culprit.blame == Blame::IdleTransaction && told.contains(key(Blame::Blocking))) continue;
    if (!told.insert(key(culprit.blame)).second || ++counts[culprit.blame] > (ongoing ? 3 : 2)) {
      continue;
    }
    Finding& finding = findings.emplace_back(accuse(culprit, ongoing));
    if (ongoing) {
      prescribe(culprit, finding);
    } else if (last) {
      finding.severity = Severity::Resolved;
    } else {
      finding.severity = Severity::Notice;
      finding.advice = "The end of this period was not sampled, so this may still go on.";
    }
  }
}

}  // namespace cistern::insights
