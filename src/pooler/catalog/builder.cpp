#include "pooler/catalog/builder.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "pooler/catalog/compiled_code.h"
#include "pooler/catalog/native_code.h"
#include "pooler/catalog/node_tree.h"
#include "pooler/config/text.h"
#include "pooler/sql/arguments.h"
#include "pooler/sql/built_ins.h"
#include "pooler/sql/calls.h"
#include "pooler/sql/interpreters.h"
#include "pooler/sql/reading.h"
#include "pooler/sql/scanner.h"
#include "pooler/sql/text.h"
#include "pooler/sql/tokens.h"
#include "pooler/wire/hash.h"
#include "pooler/wire/message.h"

namespace cistern {
namespace {

using namespace effect;
using Use = Mentions::Use;

// A sequence in more schemas than this is found by the caller's search_path.
constexpr std::size_t kMostSchemas = 4;
// Each adds to every probe that follows dynamic SQL.
constexpr std::size_t kMostReadSettings = 100;

// What only a client's own statement can mean. DDL in a function is often conditional, so most is
// noticed as DDL from elsewhere is.
constexpr Flags kOfRequests = kUtility | kBegins | kEnds | kResetsSession | kChangesCatalog |
                              kChangesAccess | kNamesProcess | kAffectsDatabase;

// A view, or a parent, passes each use on to its relations.
Reach reach_of(char kind) {
  return kind == 'v' ? Reach::Read : static_cast<Reach>(absl::ascii_tolower(kind));
}

void scan_code(std::string_view code, SqlEffects& effects) {
  scan_body(code, effects);
  effects.flags |= reading_effects(code, true, true);
}

// Whether it may put code behind a plain read, between two of which no server is scrubbed.
bool may_guard_reads(std::string_view body) {
  const std::string words = absl::StrJoin(
      absl::StrSplit(text::to_lower(body), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()), " ");
  return words.contains("create policy") || words.contains("alter policy") ||
         words.contains("row level security");
}

// A function's body is the dollar-quoted part of its definition, unless that is SQL throughout.
std::string code_in(std::string_view definition) {
  SqlLexer lexer(definition);
  Token token = lexer.next();
  while (token && token.kind != TokenKind::DollarString) token = lexer.next();
  return token ? sql_tokens::unquote(token) : "select " + std::string(definition);
}

}  // namespace

CatalogBuilder::CatalogBuilder(std::span<const std::string> state_functions) {
  for (const std::string& name : state_functions) {
    graph_.add_effects({Reach::Function, name}, kPrivateState | kRunsCode);
  }
}

void CatalogBuilder::add_data_row(std::string_view body) {
  Reader reader(body);
  if (reader.u16() != 5) return;
  std::array<std::string_view, 5> columns;
  for (std::string_view& column : columns) column = reader.value().value_or("");
  if (!reader.ok() || columns[0].size() != 1 || columns[2].size() != 1) return;
  add({columns[0][0], columns[1], columns[2][0], columns[3], columns[4]});
}

void CatalogBuilder::add(const Row& row) {
  if (row.kind == 'k') return add_bookmark(row);
  if (row.kind == 'o') {
    SqlEffects built_in{.flags = reading_effects_of_call(row.b)};
    scan_built_in({TokenKind::Word, row.b}, {}, SqlLexer(""), true, built_in);
    graph_.add_effects({Reach::Function, row.b}, built_in.flags & ~kOfRequests);
    return graph_.add_operator(row.name, row.b);
  }
  const Ref node{reach_of(row.kind), row.name};
  if (!kReaches.contains(static_cast<char>(node.reach))) return;
  SqlEffects effects;
  switch (row.what) {
    case '=':
      if (row.kind == 'r') return add_relation(row);
      graph_.declare(row.name).is_function = true;
      return;
    case '?':
      graph_.declare(row.name).is_relation |= row.kind == 'r';
      has_opaque_code_ = true;
      return graph_.add_effects(node, kOpaque);
    case 'b': return add_function(row);
    case 'a': return add_trigger_arguments(row);
    case 'l': return add_strings(row.name, argument_sql(row.a), {});
    case 't': return add_strings(row.name, row.b, {});
    case 'd':
    case 'm': return add_definition(row);
    case 'y':
    case 'Y':
      if (!declares_type(row.b, text::split(row.a, '\n'))) return;
      return graph_.add_effects(node, kBindsTypes | (row.what == 'Y' ? kBindsRolesTypes : 0));
    case 's': effects.add_setting(text::to_lower(row.a), true, true); break;
    case 'n': {
      std::string_view functions = row.b;
      const bool of_policy = text::take_until(functions, "\n") == "true";
      helpers_.add_calls(graph_.id_of(node), users_calls(row.a, of_policy, functions));
      const std::string calls = stateful_calls(row.a, of_policy);
      if (calls.empty()) return;
      scan_code(calls, effects);
      add_read_settings(calls);
      break;
    }
    case 'c': return graph_.add_effects(node, reading_effects_of_call(row.a));
    case 'h': return graph_.add_effects(node, kHostBound);
    case 'w': return graph_.add_effects(node, kWrites);
    case '>': return add_edge(row);
    case 'q': {
      Sequence& sequence = sequences_.try_emplace(std::string(row.b)).first->second;
      if (sequence.schemas.size() <= kMostSchemas) sequence.schemas.emplace(row.a);
      sequence.users.emplace(node.reach, row.name);
      return graph_.add_edge(node, {Reach::Read, row.b});
    }
    default: return;
  }
  effects.mentions.clear();
  if (effects.has(kUntraceable)) helpers_.sources().rule_out(row.name);
  add_code(node, std::move(effects));
}

void CatalogBuilder::add_relation(const Row& row) {
  relations_ += std::exchange(graph_.declare(row.name).is_relation, true) || row.a.empty() ? 0 : 1;
  Flags flags = row.a == "v" || row.a == "f" ? kRunsCode : 0;
  if (row.b == "true") flags |= row.a == "S" ? kCachedSequence : kRunsCode | kReadsSession;
  if (row.a == "v" || (row.b == "true" && row.a != "S")) flags |= kRunsView;
  if (row.a == "f") flags |= kReachesForeign;
  // A sequence, a foreign or an unlogged table, or one of PostgreSQL's own.
  if (row.a == "S" || row.a == "f" || row.a == "u" || row.name.starts_with("pg_"))
    flags |= kHostBound;
  if (row.name == "pg_prepared_statements") flags |= kListsStatements;
  graph_.add_effects({Reach::Read, row.name}, flags);
  if (row.name == "pg_settings") graph_.add_effects({Reach::Write, row.name}, kAnySetting);
}

void CatalogBuilder::add_function(const Row& row) {
  if (!bodies_.insert(stable_hash(row.b, stable_hash(row.a, stable_hash(row.name)))).second) return;
  std::string_view signature = row.a;
  std::vector<std::string_view> about = text::split(text::take_until(signature, "\n"), ' ');
  about.resize(4);
  const auto [language, volatility] = std::pair(about[0], about[1]);
  NameEntry& entry = graph_.declare(row.name);
  functions_ += std::exchange(entry.is_function, true) ? 0 : 1;
  entry.takes_row |= about[2] == "true";
  helpers_.sources().add(row.name, language, signature, row.b);
  if (language == "aggregate") return;

  SqlEffects effects;
  if (language == "c" || language == "internal") {
    add_native_effects({row.name, about[3], row.b, volatility == "v", volatility == "i"}, effects);
  } else if (language == "sql" || language == "plpgsql") {
    scan_code(row.b, effects);
    effects.flags |= kRunsCode | kRunsFunction;
    if (language == "plpgsql" && has_time_constant(row.b)) effects.flags |= kFoldsSession;
    if (calls_varying_function(row.b)) graph_.mark_varying(row.name);
    if (effects.has(kChangesCatalog) && may_guard_reads(row.b))
      graph_.add_effects({Reach::Function, row.name}, kChangesCatalog);
    if (effects.has(kReadsSession)) add_read_settings(row.b);
    add_strings(row.name, row.b, effects);
    helpers_.add_order(graph_.id_of({Reach::Function, row.name}), CallOrder(row.b, effects));
    if (language == "sql") effects.flags |= reading_effects(row.b, true, false);
  } else {
    scan_foreign_body(row.b, effects);
    if (keeps_variables(language, row.b)) effects.flags |= kPrivateState;
  }
  if (volatility == "i" && effects.has(kRunsFunction)) graph_.mark_immutable(row.name);
  add_code({Reach::Function, row.name}, std::move(effects));
}

void CatalogBuilder::add_strings(std::string_view function, std::string_view body,
                                 const SqlEffects& of_body) {
  SqlEffects effects;
  scan_strings(body, effects);
  helpers_.add_calls(graph_.id_of({Reach::Function, function}), body);
  effects.flags &= ~kOpaque;  // which whatever runs them has anyway
  for (const Fact& fact : effects.facts) {
    if (is_bare_name(fact)) graph_.add_bare_name(function, fact);
  }
  std::erase_if(effects.facts, is_bare_name);
  add_code({Reach::Strings, function}, std::move(effects));
  of_body.mentions.for_each([&](Use use, std::string_view callee) {
    if (use == Use::Call) graph_.add_edge({Reach::Strings, function}, {Reach::Strings, callee});
  });
}

// A zero ends each.
void CatalogBuilder::add_trigger_arguments(const Row& row) {
  std::string arguments;
  if (!absl::CUnescape({row.a.data(), row.a.size()}, &arguments)) return;
  for (const std::string_view argument : text::split(arguments, '\0')) {
    add_strings(row.name, fmt::format("$cistern${}$cistern$", argument), {});
  }
}

void CatalogBuilder::add_definition(const Row& row) {
  if (row.kind == 'f' && row.what == 'd') return add_function_definition(row.name, row.b);
  SqlEffects effects;
  const std::string code = code_in(row.b);
  scan_body(code, effects);
  if (row.what == 'd') {
    const Ref node{reach_of(row.kind), row.name};
    helpers_.add_calls(graph_.id_of(node), code);
    return add_code(node, std::move(effects));
  }
  effects.for_each(Fact::Kind::Sets, [this](const std::string& name) {
    if (is_custom_setting(name)) other_settings_.insert(name);
  });
}

// As pg_get_functiondef gives it. The body of one in C is its symbol.
void CatalogBuilder::add_function_definition(std::string_view name, std::string_view definition) {
  constexpr std::string_view kLanguage = "\n LANGUAGE ";
  const std::size_t end_of_head = definition.find(kLanguage);
  if (end_of_head == std::string_view::npos) return;
  std::string_view rest = definition.substr(end_of_head + kLanguage.size());
  const std::string about = fmt::format("{} v", text::take_until(rest, "\n"));
  add_function({'f', name, 'b', about, code_in(rest)});
  const std::string_view head = definition.substr(0, end_of_head);
  if (const std::size_t defaults = head.find(" DEFAULT "); defaults != std::string_view::npos) {
    add_function({'f', name, 'b', "sql v", code_in(head.substr(defaults))});
  }
}

void CatalogBuilder::add_edge(const Row& row) {
  if (row.a.size() != 1) return;
  const Ref from{reach_of(row.kind), row.name};
  const auto to = static_cast<Reach>(row.a[0]);
  if (!kReaches.contains(row.a[0])) return;
  graph_.add_edge(from, {to, row.b});
  if (from.reach == Reach::Function && to == Reach::Function) {
    graph_.add_unspelt_call(row.name, row.b);
    graph_.add_edge({Reach::Strings, row.name}, {Reach::Strings, row.b});
  }
  if (to != Reach::Read) return;
  if (row.kind == 'v') {
    graph_.add_edge({Reach::Write, row.name}, {Reach::Write, row.b});
    graph_.add_edge({Reach::Insert, row.name}, {Reach::Insert, row.b});
  } else if (absl::ascii_isupper(row.kind)) {
    graph_.add_edge(from, {Reach::Insert, row.b});
  }
}

void CatalogBuilder::add_code(Ref node, SqlEffects effects) {
  for (const SqlEffects::StatementUse& use : effects.statements) {
    effects.add({use.executes ? Fact::Kind::Executes : Fact::Kind::Prepares, true, use.name});
  }
  has_opaque_code_ |= effects.has(kDynamicSql);
  graph_.add_effects(node, effects.flags & ~kOfRequests, effects.facts);
  effects.mentions.for_each([&](Use use, std::string_view name) {
    if (use == Use::Schema) return;
    const Reach reach = use == Use::Maybe ? Reach::Read : static_cast<Reach>(use);
    graph_.add_edge(node, {reach, name});
    if (use == Use::Call || use == Use::Maybe) graph_.add_edge(node, {Reach::Type, name});
    if (use == Use::Maybe) graph_.add_row_call(node, name);
  });
  graph_.add_operator_uses(node, effects.mentions.operators());
}

void CatalogBuilder::add_read_settings(std::string_view code) {
  const auto reads = [](std::string_view function) { return function == "current_setting"; };
  for (const FunctionCall& call : calls_in(code, reads)) {
    const std::string name = call.arguments.empty() ? "" : call.arguments[0].value.value_or("");
    if (is_custom_setting(name) && read_settings_.size() < kMostReadSettings)
      read_settings_.insert(text::to_lower(name));
  }
}

void CatalogBuilder::add_bookmark(const Row& row) {
  if (row.name == "code") versions_.code = row.a;
  if (row.name == "relations") versions_.relations = row.a;
  if (row.name == "readable") readable_views_.emplace_back(row.a);
  if (row.name != "cursor") return;
  std::vector<std::string_view> oids = text::split(row.a, ' ');
  oids.resize(3);
  const auto oid = [&](int i) { return text::whole_number<std::uint32_t>(oids[i]).value_or(0); };
  cursor_.reset();
  if (row.b == "t") cursor_ = {oid(0), oid(1), oid(2)};
}

void CatalogBuilder::add_asked(std::string_view name) {
  NameEntry& entry = graph_.declare(name);
  entry.is_function = entry.is_relation = true;
}

void CatalogBuilder::add_partly_seen(std::string_view name) {
  SqlEffects effects;
  add_effects_of_name(name, graph_.declare(name).is_function, effects);
  graph_.add_effects({Reach::Function, name}, effects.flags, effects.facts);
  add_asked(name);
}

void CatalogBuilder::add_sequences() {
  for (const auto& [name, sequence] : std::exchange(sequences_, {})) {
    std::vector<Fact> facts;
    facts.reserve(sequence.schemas.size());
    for (const std::string& schema : sequence.schemas) {
      facts.push_back({Fact::Kind::Sequence, true, schema + '.' + quote_identifier(name)});
    }
    if (facts.size() > kMostSchemas) facts = {{Fact::Kind::Sequence, true, quote_identifier(name)}};
    for (const auto& [reach, user] : sequence.users) {
      graph_.add_effects({reach, user}, kAdvancesSequence | kRunsCode, facts);
    }
  }
}

Catalog CatalogBuilder::finish() && {
  add_sequences();
  graph_.declare(kEventTriggers).is_function = true;
  graph_.link();
  std::exchange(helpers_, {}).propagate(graph_);
  Catalog catalog = std::move(graph_).close();
  std::ranges::copy(other_settings_, std::back_inserter(catalog.custom_settings));
  for (const std::string& name : catalog.custom_settings) read_settings_.erase(name);
  catalog.read_settings.assign(read_settings_.begin(), read_settings_.end());
  catalog.functions = functions_;
  catalog.relations = relations_;
  catalog.versions = versions_;
  return catalog;
}

}  // namespace cistern
