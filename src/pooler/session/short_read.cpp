#include "pooler/session/short_read.h"

#include <algorithm>

#include "common/absl_text.h"
#include "pooler/config/text.h"
#include "pooler/session/request_check.h"
#include "pooler/session/rewrites.h"
#include "pooler/sql/analysis.h"

namespace cistern {
namespace {

using namespace effect;

constexpr std::size_t kLongestShortRead = 8 << 10;

bool is_unnamed_portal(const Message& message) { return message.body().starts_with('\0'); }

// Takes the messages of one statement, up to their Sync. None of them may meet a statement or a
// portal that another client's request has left.
class ExtendedRequest {
 public:
  bool take(std::string_view& rest) {
    while (const auto message = take_message(rest)) {
      if (message->type == frontend::kSync) return message->body().empty() && name_.has_value();
      if (!accept(*message)) return false;
    }
    return false;
  }

  std::string_view name() const { return name_.value_or(""); }
  std::string_view parsed() const { return parsed_; }  // as in a Definition

 private:
  bool accept(const Message& message) {
    Reader reader(message.body());
    switch (message.type) {
      case frontend::kParse:
        if (name_ || !reader.text().empty()) return false;
        name_ = "";
        parsed_ = reader.rest();
        reader.text();
        reader.bytes(4 * std::size_t{reader.u16()});
        return reader.ok() && reader.rest().empty();
      case frontend::kBind:
        return !std::exchange(bound_, true) && reader.text().empty() && refers_to(reader.text()) &&
               reader.ok();
      case frontend::kDescribe: {
        const char kind = reader.byte();
        const std::string_view name = reader.text();
        return reader.ok() && reader.rest().empty() &&
               (kind == 'S' ? refers_to(name) : kind == 'P' && bound_ && name.empty());
      }
      case frontend::kExecute:
        return bound_ && is_unnamed_portal(message) && message.body().size() == 5;
      default: return message.type == frontend::kFlush && message.body().empty();
    }
  }

  bool refers_to(std::string_view name) {
    if (!name_ && !name.empty()) name_ = name;
    return name_ == name;
  }

  std::optional<std::string_view> name_;
  std::string_view parsed_;
  bool bound_ = false;
};

// To its server a pipeline is another client, after which this one's currval would be gone.
bool needs_own_server(const ClientSession& client) {
  const RareState& rare = client.rare();
  return !client.channels.empty() || rare.wants_server != 0 || !rare.opening.empty() ||
         !rare.libraries.empty() || !rare.temp_tables.empty();
}

bool calls_listed_function(const Mentions& mentions, const SessionRules& rules) {
  bool found = false;
  mentions.for_each([&](Mentions::Use use, std::string_view name) {
    const auto is_it = [&](auto& listed) { return text::equal_ignoring_case(listed, name); };
    found |= use == Mentions::Use::Call && std::ranges::any_of(rules.state_functions, is_it);
  });
  return found;
}

// One that the client has not set must be undefined, which not every server can offer.
bool reads_only_own_settings(SqlEffects effects, const Knowledge& knowledge,
                             const ClientSession& client) {
  knowledge.resolve(effects);
  return std::ranges::all_of(effects.facts, [&](const Fact& fact) {
    return fact.kind == Fact::Kind::Reads && client.settings.find(fact.text);
  });
}

}  // namespace

std::optional<ReadKind> ShortRead::kind(const SqlEffects& effects, const Knowledge& knowledge,
                                        const ClientSession& client,
                                        const SessionRules& rules) const {
  constexpr Flags kOfText = kReadsSession | kNamesProcess;
  // The last two are for a function with settings of its own.
  constexpr Flags kOfCode =
      kRunsCode | kRunsFunction | kRunsView | kReadsSession | kAffectsParsing | kMovesNames;
  if (effects.flags == 0 && effects.mentions.empty()) return ReadKind::Constant;
  if (effects.has(~kOfText) || (effects.has(kNamesProcess) && is_lone_call(sql)))
    return std::nullopt;
  const auto reached = knowledge.flags_reached_by(effects.mentions);
  if (!reached || (*reached & ~kOfCode) != 0 || calls_listed_function(effects.mentions, rules))
    return std::nullopt;
  if (*reached == 0 && !effects.has(kReadsSession)) return ReadKind::Plain;
  // Without tracking a server may hold what its clients rely on, so it cannot be cleaned.
  if (!rules.tracking || !knowledge.current || !knowledge.whole) return std::nullopt;
  if (!reads_only_own_settings(effects, knowledge, client)) return std::nullopt;
  return ReadKind::Code;
}

std::optional<ShortRead> find_short_read(const ClientSession& client, std::string_view bytes) {
  if (needs_own_server(client)) return std::nullopt;
  bytes = bytes.substr(0, kLongestShortRead);
  std::string_view rest = bytes;
  ShortRead read;
  if (bytes.starts_with(frontend::kQuery)) {
    const auto message = take_message(rest);
    Reader reader(message ? message->body() : "");
    read.sql = reader.text();
    if (!reader.ok() || !reader.rest().empty()) return std::nullopt;
  } else if (ExtendedRequest request; !request.take(rest)) {
    return std::nullopt;
  } else if (request.name().empty()) {
    if (declares_users_type(request.parsed())) return std::nullopt;
    read.sql = sql_of(request.parsed());
  } else {
    const auto found = client.statements.find(to_absl(request.name()));
    if (found == client.statements.end() || !found->second->shape.known()) return std::nullopt;
    if (declares_users_type(*found->second->definition)) return std::nullopt;
    read.statement = &found->second;
    read.sql = sql_of(*found->second->definition);
  }

  std::optional<std::uint64_t> unnamed;
  auto& fingerprint = read.statement != nullptr ? (*read.statement)->read_fingerprint : unnamed;
  if (!fingerprint) {
    const SqlAnalysis* analysis = analyse_sql(read.sql);
    fingerprint = analysis != nullptr && analysis->only_reads ? analysis->fingerprint : 0;
  }
  if (*fingerprint == 0) return std::nullopt;
  read.fingerprint = *fingerprint;
  read.bytes = bytes.substr(0, bytes.size() - rest.size());
  return read;
}

void note_short_read(ClientSession& client, std::string_view request, std::string_view replies) {
  const Message first = *peek_message(request);
  if (first.type != frontend::kQuery && first.type != frontend::kParse) return;
  client.unnamed.clear();
  if (first.type != frontend::kParse) return;
  auto reply = take_message(replies);
  while (reply && reply->type == backend::kNotice) reply = take_message(replies);
  if (reply && reply->type == backend::kParseComplete) client.unnamed = first.body().substr(1);
}

}  // namespace cistern
