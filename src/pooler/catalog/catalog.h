#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "pooler/sql/constants.h"
#include "pooler/sql/effects.h"

namespace cistern {

// The ways in which SQL reaches code through a name.
enum class Reach : char {
  Function = 'f',
  Read = 'r',     // a relation: its view, policies and partitions
  Write = 'w',    // also its triggers, rules, constraints and cascades
  Insert = 'i',   // also its defaults
  Type = 't',     // its casts, operators and constraints
  Strings = 's',  // a function's and its callees', which count once any dynamic SQL runs
};
constexpr std::string_view kReaches = "frwits";
constexpr std::size_t index_of(Reach reach) { return kReaches.find(static_cast<char>(reach)); }

// A function's parameters.
struct Signature {
  ArgumentList parameters;           // with their defaults
  std::vector<std::uint32_t> types;  // of those
  std::size_t required = 0;          // how many have no default

  // Their values in a call. Nothing if the call cannot mean this function.
  std::optional<ArgumentList> given(const ArgumentList& arguments) const;
};

// One function's.
struct Source {
  std::string name;
  Signature signature;
  std::string body;
};
using Sources = std::vector<Source>;

// The settings that one function reads or sets locally, with a placeholder in their names for each
// parameter; see setting_templates.h.
struct SettingTemplate {
  Signature signature;
  std::vector<Fact> facts;
  bool returns_setting = false;  // as it is, and null if it is undefined; it does nothing else
};
using SettingTemplates = std::vector<SettingTemplate>;

// What is kept of the functions of one name, whose arguments may name settings.
struct Helper {
  // If their effect::kUntraceable may depend on those; see SettingTracer.
  std::shared_ptr<const Sources> sources;
  SettingTemplates templates;
};

// All that some code may do, with all the code that it reaches.
struct Traits {
  effect::Flags flags = 0;
  std::vector<Fact> facts;
  std::vector<Culprit> culprits;
  std::shared_ptr<const Helper> helper;  // null for most

  bool touches_session() const { return (flags & ~effect::kOfReads) != 0 || !facts.empty(); }
  void add_to(SqlEffects& effects) const;
};

// What is known of one name. All objects of that name count as one, whatever their schemas or
// arguments, which errs on the safe side and needs no search_path.
struct NameEntry {
  std::array<std::shared_ptr<const Traits>, kReaches.size()> traits;  // null if it does nothing
  bool is_function = false;  // or a keyword or type, which may stand before a parenthesis too
  bool is_relation = false;
  bool takes_row = false;  // `x.name` may call it, as it may any function of one argument

  void add_to(SqlEffects& effects, Mentions::Use use) const;
  bool does_anything(Mentions::Use use) const;
  effect::Flags flags_of(Mentions::Use use) const;
  const Helper* helper() const;

 private:
  std::array<const Traits*, 3> reached_by(Mentions::Use use) const;
};

// A function or relation that can leave state.
struct StatefulObject {
  Reach reach;
  std::string name;
  std::shared_ptr<const Traits> traits;
  std::string chain;  // such as "orders -> audit() -> set_actor()"
};

// What the catalog's two version queries gave; empty if not asked.
struct CatalogVersions {
  std::string code;
  std::string relations;

  // How many rows of the catalog one of them sums up.
  static std::size_t rows_in(std::string_view version);
  bool operator==(const CatalogVersions&) const = default;
};

// What a database's code can do to a session, as of one moment. It may be all of the database, or
// only what some names reach.
struct Catalog {
  const NameEntry* find(std::string_view name) const {
    const auto found = names.find(absl::string_view(name.data(), name.size()));
    return found == names.end() ? nullptr : found->second.get();
  }

  // Names that do alike share an entry.
  absl::flat_hash_map<std::string, std::shared_ptr<const NameEntry>> names;
  // For each operator whose function does something: its characters, as in Mentions. With none, it
  // is a cast between built-in types, which any statement may use.
  std::vector<std::pair<std::uint32_t, std::shared_ptr<const Traits>>> operators;

  std::vector<std::string> custom_settings;  // that any code sets or may set
  std::vector<std::string> read_settings;    // other custom ones, which code only reads
  bool reads_old_sequences = false;          // any code has kReadsOldSequence
  bool has_dynamic_triggers = false;         // a write to some relation has kDynamicSql
  std::vector<StatefulObject> stateful;      // by name
  std::size_t functions = 0;                 // names of each kind
  std::size_t relations = 0;
  CatalogVersions versions;  // if it is the whole
};

// What such code leaves behind, and what the pooler does about that, in words.
std::string describe_state(const Traits& traits);
std::string_view describe_handling(const Traits& traits);

}  // namespace cistern
