#include "pooler/routing/batch_facts.h"

#include <absl/container/inlined_vector.h>

#include <algorithm>

#include "common/absl_text.h"
#include "common/sql_lexer.h"
#include "pooler/routing/read_choice.h"
#include "pooler/session/conversation.h"
#include "pooler/sql/analysis.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/text.h"
#include "pooler/sql/transaction_control.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace effect;

// What a read may do to the session, which its transaction's end undoes.
constexpr Flags kOfPlainReads = kRunsCode | kRunsFunction | kRunsView | kReadsSession |
                                kFoldsSession | kMovesNames | kReachesForeign;
constexpr Flags kOfLocalSettings = kAffectsPlans | kAffectsParsing | kSetsLocally;

// Parsing such a statement takes one too.
bool needs_snapshot(std::string_view sql) {
  SqlLexer lexer(sql);
  Token verb = lexer.next();
  while (verb.is(';')) verb = lexer.next();
  return verb && control_in(verb.text) == Control::Query;
}

class BatchReader {
 public:
  BatchReader(const ClientSession& client, const Knowledge& catalog, bool in_transaction)
      : client_(client), catalog_(catalog), in_transaction_(in_transaction) {}

  void read(const Message& message, const SqlEffects* scan) {
    Reader reader(message.body());
    switch (message.type) {
      case frontend::kQuery: return run_all(reader.text(), scan);
      case frontend::kParse: {
        const std::string_view name = reader.text().substr(0, kMaxNameLength);
        return parsed_.push_back({name, reader.text(), scan});
      }
      case frontend::kBind: {
        require_execution();
        portal_ = reader.text();
        executed_ = false;
        // A portal that outlasts its batch could not follow its transaction to the writer.
        if (!portal_.empty() && in_transaction_) keep(WriterReason::Transaction);
        return bind(reader.text().substr(0, kMaxNameLength));
      }
      case frontend::kExecute:
        executed_ = bound_ && reader.text() == portal_;
        require_execution();
        if (reader.u32() != 0 && in_transaction_ && bound_ == Control::Query)
          keep(WriterReason::Transaction);
        return;
      default: return;
    }
  }

  // Even parsing a statement is for the writer, if running it is.
  BatchFacts finish() && {
    require_execution();
    for (const Parsed& each : parsed_) {
      if (!each.bound && (!in_transaction_ || control_in(each.sql) == Control::Other))
        keep(WriterReason::Incomplete);
      facts_.reads |= !each.bound;
      facts_.takes_snapshot |= in_transaction_ && !each.bound && needs_snapshot(each.sql);
    }
    if (!facts_.reads && !in_transaction_) keep(WriterReason::Incomplete);
    return std::move(facts_);
  }

 private:
  struct Parsed {
    std::string_view name;
    std::string_view sql;
    const SqlEffects* scan;
    bool bound = false;
  };

  void keep(WriterReason reason) {
    if (!facts_.obstacle) facts_.obstacle = reason;
  }
  void refuse(WriterReason reason) {
    keep(reason);
    facts_.repeatable = false;
  }

  // Statements are taken to run as they are bound. Where they do not, nothing is known.
  void require_execution() {
    if (executed_) return;
    refuse(WriterReason::Incomplete);
    facts_.may_end = true;
  }

  void bind(std::string_view name) {
    if (const auto own = std::ranges::find(parsed_.rbegin(), parsed_.rend(), name, &Parsed::name);
        own != parsed_.rend()) {
      own->bound = true;
      return run_all(own->sql, own->scan);
    }
    if (name.empty()) return run_all(sql_of(client_.unnamed), nullptr);
    const auto found = client_.statements.find(to_absl(name));
    if (found == client_.statements.end()) return refuse(WriterReason::UnknownCode);
    run_all(sql_of(*found->second->definition), &found->second->effects);
  }

  void run_all(std::string_view sql, const SqlEffects* scan) {
    const Dialect dialect = is_dialect_free(sql) ? Dialect{} : dialect_of(client_);
    std::string storage;
    const std::string_view masked = dialect.mask(sql, storage);
    read_comments(masked, dialect.standard_strings, facts_.route, facts_.consistency);
    const SqlAnalysis* analysis = dialect == Dialect{} ? analyse_sql(sql) : nullptr;
    if (analysis != nullptr && analysis->is_one_query) {
      begin_statement(Control::Query, sql);
      return query(scan != nullptr ? *scan : analysis->effects, analysis->reading);
    }
    std::string_view rest = masked;
    do {
      const std::string_view statement = take_statement(rest, dialect.standard_strings);
      const std::string_view own = sql.substr(statement.data() - masked.data(), statement.size());
      if (scan == nullptr || !rest.empty() || scan == &scanned_) {
        scan_for(client_, own, scanned_);
        scan = &scanned_;
      }
      begin_statement(control_in(statement), statement);
      *bound_ == Control::Query
          ? query(*scan, reading_effects(statement, dialect.standard_strings, false))
          : command(*bound_, own, *scan);
    } while (!rest.empty());
  }

  void begin_statement(Control control, std::string_view sql) {
    bound_ = control;
    facts_.takes_snapshot |= in_transaction_ && needs_snapshot(sql);
    ++statements_;
    if (facts_.may_end) keep(WriterReason::Transaction);
  }

  void query(const SqlEffects& scanned, Flags of_text) {
    facts_.reads = true;
    const auto reached = catalog_.flags_reached_by(scanned.mentions);
    const Flags flags = scanned.flags | of_text | reached.value_or(0);
    facts_.runs_code |= (flags & kRunsCode) != 0;
    facts_.host_bound |= (flags & kHostBound) != 0;
    if ((flags & kProbed & ~kSettings) != 0 && (flags & kDynamicSql) == 0)
      keep(WriterReason::SessionState);
    if ((flags & (kWrites | kSequences)) != 0) refuse(WriterReason::Write);
    if (!reached || !is_repeatable(flags)) refuse(WriterReason::UnknownCode);
    const Flags allowed =
        kOfPlainReads | kHostBound | kWaits | (in_transaction_ ? 0 : kOfLocalSettings);
    if ((flags & ~allowed) != 0 || !scanned.setting_arguments.empty())
      keep(WriterReason::SessionState);
  }

  void command(Control control, std::string_view sql, const SqlEffects& scanned) {
    using enum Control;
    facts_.may_end |= control != RollbackTo && scanned.has(kEnds);
    if (control == Other) return refuse(WriterReason::Write);
    if (control == Setting) return keep(WriterReason::SessionState);
    if (control == Begin || control == BeginReadOnly) {
      const bool first = statements_ == 1 && !in_transaction_;
      facts_.begins |= first;
      in_transaction_ = true;
      return first && control == BeginReadOnly ? void() : keep(WriterReason::Transaction);
    }
    if (!in_transaction_) return keep(WriterReason::Transaction);
    if (control == Commit || control == Rollback) return;
    // After an error it would not be known which of these had run, unless they come first.
    const bool replays =
        (scanned.flags & ~(kUtility | kEnds | kMovesNames | kOfLocalSettings)) == 0 &&
        scanned.resets.empty();
    if (facts_.reads || !replays) keep(WriterReason::Transaction);
    facts_.controls.append("\n;").append(sql);
  }

  const ClientSession& client_;
  const Knowledge& catalog_;
  bool in_transaction_;
  BatchFacts facts_;
  absl::InlinedVector<Parsed, 2> parsed_;
  SqlEffects scanned_;
  std::optional<Control> bound_;  // of the last statement
  std::string_view portal_;       // the last that was bound
  bool executed_ = true;
  int statements_ = 0;
};

}  // namespace

BatchFacts BatchFacts::of(std::string_view requests, const ClientSession& client,
                          const Knowledge& catalog, const SqlEffects* first_scan,
                          bool in_transaction) {
  BatchReader reader(client, catalog, in_transaction);
  while (const auto message = take_message(requests))
    reader.read(*message, std::exchange(first_scan, nullptr));
  return std::move(reader).finish();
}

}  // namespace cistern
