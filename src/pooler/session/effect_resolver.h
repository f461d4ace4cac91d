#pragma once

#include "pooler/catalog/knowledge.h"
#include "pooler/catalog/lookup.h"
#include "pooler/session/named_statements.h"
#include "pooler/session/transient_code.h"
#include "pooler/session/unnamed_statement.h"

namespace cistern {

// Turns what a request's text says into all that the request may do, by way of the catalog, the
// statements that it executes and the values that it is given.
//
// Where the catalog is out of date or lacks a name, the names are looked up on this server: before
// the request if no transaction is open, and otherwise after the transaction, for which the request
// is meanwhile taken to do anything.
class EffectResolver {
 public:
  EffectResolver(Conversation& talk, NamedStatements& named, UnnamedStatement& unnamed)
      : talk_(talk), named_(named), unnamed_(unnamed) {}

  void begin_link();

  struct Request {
    const SqlEffects& scanned;
    std::string_view sql;
    std::optional<std::string_view> bind;  // the fields of its Bind after the names, if at hand
    bool lacks_values = false;  // it is only being parsed or described, or those are not at hand
    bool may_wait = true;
    std::string_view types;  // the fields of its Parse after the SQL
  };
  // Lasts until the next call. Null means: ask again once the lookup has been answered.
  const SqlEffects* resolve(const Request& request);
  // What some text reaches, as far as is known now.
  SqlEffects effects_of(std::string_view sql);
  // The request that was resolved last is being sent to run.
  void note_running(const SqlEffects& effects, std::string_view sql);
  void on_command_tag(std::string_view tag);
  void on_request_failed() { transient_code_.on_error(); }

  // For a client whose temporary tables were made on an earlier link.
  void assume_hidden_sequence() { hides_sequence_ = true; }

  void end_request() { looked_up_ = false; }
  void end_transaction() {
    changed_catalog_ = false;
    ran_ = 0;
    if (!in_doubt()) transient_code_.clear();
  }
  // What has run since then may have done, by all that is known now.
  effect::Flags flags_of_transaction() const;
  // Whether a request surely does no more by running twice than once.
  bool is_repeatable(const SqlEffects& scanned);

  // Whether the effects of what has run are still to be found.
  bool in_doubt() const { return !doubtful_.empty(); }
  // Needs an idle queue. Returns those effects, or nothing if it has sent a lookup first.
  std::optional<SqlEffects> resolve_doubts();

  bool looking_up() const { return lookup_.has_value(); }
  bool has_looked_up() const { return looked_up_; }
  void on_row(std::string_view body) { lookup_->add_data_row(body); }
  void on_error(std::string_view code) { error_ = code; }
  // Call when the queue has emptied.
  void on_answered();

  const Knowledge& knowledge();

 private:
  std::optional<std::string> sql_with_values(const Request& request) const;
  void trace_settings(const Request& request);
  void add_executed();
  void add_arguments(const Request& request);
  void add_passed_settings(const Request& request);
  void add_bound_reads(const Request& request);
  void add_listed_functions();
  void add_statements_of_code(bool any);
  void start_lookup();
  bool send_lookup();

  Conversation& talk_;
  NamedStatements& named_;
  UnnamedStatement& unnamed_;

  std::shared_ptr<const Knowledge> knowledge_;
  SqlEffects resolved_;
  std::vector<std::string> unknown_;  // the names that made `resolved_` a guess
  bool guessed_ = false;
  effect::Flags unguessed_ = 0;  // the flags of `resolved_` but for that
  effect::Flags ran_ = 0;
  std::optional<std::string> guessed_sql_;
  Mentions doubtful_;
  std::optional<std::string> doubtful_sql_;  // all that has those
  TransientCode transient_code_;
  bool changed_catalog_ = false;  // in the present transaction, where no other can see it
  bool hides_sequence_ = false;   // a temporary table has one, which the catalog does not show

  std::optional<Lookup> lookup_;
  std::uint64_t lookup_epoch_ = 0;
  std::string error_;
  bool looked_up_ = false;                 // for the request or the doubts in hand
  std::shared_ptr<const Catalog> result_;  // of that; null if it failed
};

}  // namespace cistern
