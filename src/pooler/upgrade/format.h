#pragma once

#include "pooler/proxy/channel_listener.h"
#include "pooler/proxy/client.h"
#include "pooler/proxy/hosts.h"
#include "pooler/upgrade/archive.h"
#include "pooler/upgrade/handover.h"
#include "pooler/upgrade/snapshot.h"

namespace cistern {

// The hand-over format: each record's fields, in order.
//
// Raise kHandoverVersion with any change to them.
//
// `except` names the members that stay behind, because the new process works them out or because
// they mean nothing at a standstill. A test fails for a member that is in neither list.
struct Handover::Format {
  static void except(const auto&... /*members*/) {}

  template <typename T>
  static std::shared_ptr<const void> make(auto fill) {
    if constexpr (std::is_same_v<T, std::string>) {
      std::string text;
      fill(text);
      return intern_definition(text);
    } else if constexpr (std::is_same_v<T, Statement>) {
      auto statement = std::make_shared<Statement>("");
      fill(*statement);
      return statement;
    } else {
      auto object = std::make_shared<T>();
      fill(*object);
      return object;
    }
  }

  // The outline

  static void fields(auto& archive, Envelope& x) { archive(x.version, x.table, x.snapshot); }
  static void fields(auto& archive, Snapshot& x) {
    archive(x.last_id, x.last_statement_id, x.paused, x.settings, x.door, x.client_counts,
            x.listeners, x.hosts, x.host_lists, x.databases, x.routes, x.newcomers);
  }
  static void fields(auto& archive, SavedListener& x) { archive(x.socket, x.owns_file); }
  static void fields(auto& archive, SavedDatabase& x) { archive(x.name, x.paused, x.disabled); }
  static void fields(auto& archive, SavedRoute& x) {
    archive(x.database, x.user, x.target, x.defaults, x.credentials, x.stats, x.server_counts,
            x.idle, x.clients, x.channels);
  }
  static void fields(auto& archive, SavedServer& x) {
    archive(x.id, x.socket, x.unsent, x.timeline, x.endpoint, x.cancel_key, x.defaults,
            x.replication, x.retired, x.state);
  }
  static void fields(auto& archive, SavedClient& x) {
    archive(x.socket, x.unsent, x.peer, x.user, x.relayed_tls, x.relayed_local, x.waiting, x.server,
            x.state, x.awaits_proxy_header, x.subscription, x.subscribing);
  }
  static void fields(auto& archive, SavedChannels& x) { archive(x.server, x.by_client, x.state); }

  // Hosts

  static void fields(auto& archive, SavedHost& x) { archive(x.name, x.state); }
  static void fields(auto& archive, SavedHostList& x) {
    archive(x.entry, x.target, x.hosts, x.group);
  }
  static void fields(auto& archive, Host& x) {
    archive(x.state, x.checked_address, x.has_worked, x.max_connections);
    except(x.name, x.port, x.budget, x.dials, x.busy);
  }
  static void fields(auto& archive, HostState& x) {
    archive(x.status_, x.fault_, x.report_, x.last_error_, x.history_, x.first_seen_, x.asked_at_,
            x.role_since_, x.streamed_at_, x.unreachable_since_, x.seen_promoted_,
            x.highest_timeline_, x.xmax_history_, x.whole_records_end_);
  }
  static void fields(auto& archive, HostReport& x) {
    archive(x.standby, x.read_only, x.system, x.timeline, x.position, x.received, x.replay_age,
            x.timeline_is_live, x.replay_paused, x.xmax);
  }
  static void fields(auto& archive, WalHistory& x) { archive(x.samples_); }
  static void fields(auto& archive, WalHistory::Sample& x) { archive(x.position, x.time); }
  static void fields(auto& archive, HostGroup& x) {
    archive(x.standings_, x.writer_, x.writer_timeline_, x.lineages_);
    except(x.target_, x.hosts_);
    x.lineages_.resize(x.standings_.size());
  }
  static void fields(auto& archive, HostGroup::Lineage& x) {
    archive(x.follows, x.diverged_from, x.since);
  }

  // Pools

  // Only what `same_server_as` compares.
  static void fields(auto& archive, DatabaseConfig& x) {
    archive(x.dbname, x.hosts, x.ports, x.user, x.password, x.client_encoding, x.datestyle,
            x.timezone, x.application_name, x.connect_query, x.target_session_attrs);
  }
  static void fields(auto& archive, Defaults& x) {
    archive(x.reported, x.settings, x.baseline, x.defined, x.fingerprint, x.has_plpgsql,
            x.by_password, x.access);
  }
  static void fields(auto& archive, Access& x) {
    archive(x.checkable);
    except(x.asked_at, x.epoch, x.denial);
  }
  static void fields(auto& archive, Baseline& x) {
    archive(x.temp_objects, x.advisory_locks, x.held_cursors, x.statements, x.resettable);
  }
  static void fields(auto& archive, LearntCredentials& x) { archive(x.secret, x.keys); }
  static void fields(auto& archive, ScramKeys& x) {
    archive(x.parameters, x.client_key, x.server_key);
  }
  static void fields(auto& archive, ScramParameters& x) { archive(x.salt, x.iterations); }
  static void fields(auto& archive, Stats& x) { archive(x.counts, x.pins, x.histograms); }
  static void fields(auto& archive, Histogram& x) { archive(x.buckets); }
  static void fields(auto& archive, ClientCounts& x) {
    archive(x.accepted, x.closed, x.failed_logins);
  }
  static void fields(auto& archive, ServerCounts& x) {
    archive(x.plain, x.tls, x.failed, x.failing);
  }

  // Connections

  static void fields(auto& archive, Address& x) {
    archive(x.family_, x.bytes_, x.port_, x.scope_or_pid_);
  }
  static void fields(auto& archive, Endpoint& x) { archive(x.host, x.address); }
  static void fields(auto& archive, CancelKey& x) { archive(x.bytes_, x.size_); }
  static void fields(auto& archive, Client& x) {
    archive(x.session_, x.in_, x.key_, x.extras_, x.connected_at_, x.active_at_, x.since, x.listens,
            x.console_, x.replication_, x.told_of_wait_, x.gone_, x.admission_);
    except(x.route_, x.server_, x.login_, x.total_seat_, x.database_seat_, x.user_seat_, x.peer_,
           x.state_, x.advancing_, x.batch_, x.on_trial_);
  }
  static void fields(auto& archive, Client::Extras& x) {
    archive(x.cancel_next);
    except(x.subscription, x.receipts, x.cancelling, x.relayed_tls, x.relayed_local, x.own_limits);
  }
  static void fields(auto& archive, Server& x) {
    archive(x.session, x.link_, x.in_, x.local, x.tls_description, x.connected_at, x.last_request,
            x.idle_since, x.used, x.settings_hash, x.awaited);
    except(x.route, x.endpoint, x.cancel_key, x.defaults, x.replication, x.worker_, x.borrower_,
           x.lost_, x.cut_reason, x.received, x.streak_, x.pinned_, x.listens, x.heard);
  }

  // Notifications

  static void fields(auto& archive, ChannelListener& x) {
    archive(x.id_, x.session_, x.replies_, x.deserted_, x.shows_channels_, x.position_);
    except(x.route_, x.served_, x.stage_, x.server_, x.stats_, x.progress_at_, x.subscribers_,
           x.demand_, x.asked_, x.sent_, x.query_running_, x.audiences_, x.parcels_,
           x.undelivered_);
  }
  static void fields(auto& archive, Subscription& x) {
    archive(x.queue_, x.own_, x.lost_, x.confirmed_at_);
    except(x.audience_, x.channels_, x.unconfirmed_, x.hold_until_, x.cancel_at_, x.asked_in_link_,
           x.in_line_);
  }
  static void fields(auto& archive, OwnNotifications& x) {
    archive(x.backend, x.login_pid, x.from, x.until);
  }
  static void fields(auto& archive, NotificationQueue& x) { archive(x.cursors_, x.bytes_); }
  static void fields(auto& archive, NotificationQueue::Cursor& x) {
    archive(x.parcel, x.next);
    archive.require(x.parcel && x.next < x.parcel->notifications.size());
  }
  static void fields(auto& archive, Parcel& x) { archive(x.channel, x.notifications, x.bytes); }
  static void fields(auto& archive, Parcel::Notification& x) {
    archive(x.position, x.sender, x.ascii, x.message);
  }

  // Sessions

  static void fields(auto& archive, Parameters& x) {
    archive(x.packed_);
    if (archive.kReads) x.rehash();
    except(x.hash_);
  }
  static void fields(auto& archive, ClientSession& x) {
    archive(x.id, x.tls, x.startup, x.settings, x.reported_at_login, x.reported, x.statements,
            x.unnamed, x.channels, x.sequence_server, x.wants_server, x.rare_state, x.awaits_sync,
            x.unread);
    except(x.pid);
    // What a statement counts for depends on the build.
    x.statement_bytes = 0;
    for (const auto& entry : x.statements) {
      const bool whole = entry.second && entry.second->definition;
      archive.require(whole);
      if (whole) x.statement_bytes += entry.second->bytes();
    }
  }
  static void fields(auto& archive, ServerSession& x) {
    archive(x.id, x.pid, x.user, x.settings, x.reported, x.residue, x.statements, x.temp_tables,
            x.last_client, x.ran, x.has_plans, x.reader, x.has_sequence_values,
            x.has_sequence_cache, x.sequence_owner, x.spoilt);
    except(x.version, x.has_plpgsql, x.pool, x.baseline, x.defined_at_login, x.catalog_epoch);
  }
  static void fields(auto& archive, RareState& x) {
    archive(x.defined, x.libraries, x.temp_tables, x.sequences, x.needs, x.opening,
            x.restore_failed);
  }
  static void fields(auto& archive, SequenceValues& x) { archive(x.last, x.current); }
  static void fields(auto& archive, Residue& x) {
    archive(x.libraries, x.defined, x.used_temp_tables);
  }
  static void fields(auto& archive, ServerNeeds& x) {
    archive(x.libraries, x.undefined, x.fresh_temp);
  }
  static void fields(auto& archive, Statement& x) {
    archive(x.id, x.definition, x.resolved_types, x.shape, x.effects, x.source, x.skipped);
  }
  static void fields(auto& archive, Shape& x) { archive(x.parameters, x.columns, x.returns_rows); }
  static void fields(auto& archive, SqlEffects& x) {
    archive(x.flags, x.mentions, x.facts, x.setting_arguments, x.statements, x.resets,
            x.set_commands, x.culprit);
  }
  static void fields(auto& archive, Mentions& x) {
    archive(x.packed_, x.operators_);
    archive.require(x.packed_.empty() || x.packed_.ends_with('\0'));
  }
  static void fields(auto& archive, Fact& x) { archive(x.kind, x.indirect, x.text); }
  static void fields(auto& archive, SqlEffects::StatementUse& x) {
    archive(x.name, x.executes, x.replaces);
  }
  static void fields(auto& archive, SqlEffects::Reset& x) {
    archive(x.name, x.local, x.end, x.ordinal);
  }
  static void fields(auto& archive, ServerStatements& x) {
    archive(x.copies, x.literals, x.strays, x.clock);
  }
  static void fields(auto& archive, ServerStatements::Copy& x) {
    archive(x.definition, x.name, x.shape, x.made_for, x.last_used, x.made_after);
  }
  static void fields(auto& archive, ServerStatements::Literal& x) { archive(x.name, x.statement); }

  // Conversations

  static void fields(auto& archive, Link& x) {
    archive(x.talk_, x.named_, x.unnamed_, x.resolver_, x.state_, x.router_, x.relay_);
  }
  static void fields(auto& archive, Conversation& x) {
    archive(x.queue, x.now, x.mode, x.tracks, x.translates, x.refusal, x.parse_epoch,
            x.dialect_in_doubt, x.query_sent, x.setback);
    except(x.events, x.client, x.to_client, x.rules, x.stats);
  }
  static void fields(auto& archive, Refusal& x) { archive(x.code, x.message); }
  static void fields(auto& archive, ReplyQueue& x) {
    archive(x.ring_, x.sent_, x.answered_, x.batch_start_, x.flushed_, x.batch_open_, x.status_);
  }
  static void fields(auto& archive, Expected& x) {
    archive(x.request, x.role, x.changes_named, x.changes_unnamed, x.continues,
            x.may_meet_stand_in);
  }
  static void fields(auto& archive, NamedStatements& x) {
    archive(x.changes_, x.contested_, x.observed_, x.settings_seen_, x.parse_settings_);
  }
  static void fields(auto& archive, NamedStatements::Change& x) { archive(x.request, x.what); }
  static void fields(auto& archive, NamedStatements::Added& x) { archive(x.name, x.key); }
  static void fields(auto& archive, NamedStatements::Removed& x) { archive(x.name, x.statement); }
  static void fields(auto& archive, NamedStatements::Copied& x) { archive(x.key); }
  static void fields(auto& archive, NamedStatements::Closed& x) { archive(x.name); }
  static void fields(auto& archive, NamedStatements::Described& x) {
    archive(x.key, x.statement, x.parameters);
  }
  static void fields(auto& archive, NamedStatements::Supplied& x) { archive(x.name); }
  static void fields(auto& archive, NamedStatements::Offered& x) { archive(x.name, x.statement); }
  static void fields(auto& archive, NamedStatements::Contest& x) { archive(x.name, x.request); }
  static void fields(auto& archive, UnnamedStatement& x) {
    archive(x.unsettled_, x.effects_, x.placed_by_, x.in_place_, x.parsed_here_);
  }
  static void fields(auto& archive, EffectResolver& x) {
    archive(x.doubtful_, x.changed_catalog_);
    except(x.knowledge_, x.resolved_, x.unknown_, x.guessed_, x.lookup_, x.lookup_epoch_, x.error_,
           x.looked_up_, x.result_);
  }
  static void fields(auto& archive, StateTracker& x) {
    archive(x.prelude_, x.probe_, x.settings_, x.sequences_, x.temp_tables_, x.pins_, x.flags_,
            x.fingerprint_, x.culprit_, x.libraries_, x.last_run_, x.last_probe_, x.held_since_,
            x.loaded_, x.failed_, x.movable_, x.discarded_, x.channels_on_server_, x.probe_failed_,
            x.has_new_values_, x.opening_);
  }
  static void fields(auto& archive, Opening& x) { archive(x.sql_, x.completed_, x.is_all_); }
  static void fields(auto& archive, Prelude& x) { archive(x.sent_); }
  static void fields(auto& archive, Prelude::Sent& x) { archive(x.end, x.step, x.setting); }
  static void fields(auto& archive, Probe& x) {
    archive(x.asked_, x.names_, x.more_, x.findings_, x.failure_, x.running_,
            x.between_transactions_, x.first_shown_, x.shown_);
  }
  static void fields(auto& archive, ProbeResult& x) {
    archive(x.settings, x.privileged, x.channels, x.temp_objects, x.advisory_locks, x.held_cursors);
  }
  static void fields(auto& archive, SettingChanges& x) {
    archive(x.names_, x.guesses_, x.reset_, x.set_commands_, x.reported_at_start_, x.rolled_back_,
            x.hidden_reset_, x.unexplained_report_, x.was_mightier_);
  }
  static void fields(auto& archive, Sequences& x) {
    archive(x.advanced_, x.any_, x.captured_, x.names_, x.prepared_by_, x.shared_, x.after_,
            x.last_denied_);
  }
  static void fields(auto& archive, Sequences::Shared& x) {
    archive(x.names, x.before, x.unanswered);
  }
  static void fields(auto& archive, TempTables& x) { archive(x.created_, x.reshaped_); }
  static void fields(auto& archive, Pins& x) { archive(x.held_, x.causes_); }
  static void fields(auto& archive, Pins::Cause& x) { archive(x.since, x.fingerprint, x.function); }
  static void fields(auto& archive, ReplyRouter& x) {
    archive(x.streaming_, x.kept_error_, x.query_start_, x.transaction_start_, x.fence_,
            x.ignored_syncs_, x.spare_readies_, x.hiding_, x.copying_in_, x.holds_ready_,
            x.said_fatal_, x.failed_, x.forwarding_, x.notes_, x.set_tags_, x.query_failed_);
    except(x.run_);
  }
  static void fields(auto& archive, ReplyRouter::Note& x) {
    archive(x.request, x.ordinal, x.hidden, x.signal);
  }
  static void fields(auto& archive, event::Signal& x) { archive(x.pid, x.terminates); }
  static void fields(auto& archive, SqlSender& x) { archive(x.restores_, x.signal_); }
  static void fields(auto& archive, LongSql& x) {
    archive(x.dialect_, x.held_, x.masked_, x.kept_, x.effects_, x.mid_statement_, x.in_block_,
            x.ended_);
  }
  static void fields(auto& archive, Dialect& x) {
    archive(x.standard_strings, x.multibyte, x.converted);
  }
  static void fields(auto& archive, RequestRelay& x) {
    archive(x.sender_, x.long_sql_, x.long_request_, x.unanswered_, x.streaming_, x.prelude_end_,
            x.reset_end_, x.resets_session_, x.literals_supplied_, x.stop_, x.closes_end_);
    except(x.scanned_, x.can_keep_);
  }
};

}  // namespace cistern
