#include "pooler/upgrade/host_records.h"

#include <algorithm>

namespace cistern {
namespace {

using WalSamples = google::protobuf::RepeatedPtrField<handover::WalSample>;

void encode_history(const WalHistory& history, WalSamples& to) {
  for (const auto [position, time] : history.samples()) {
    handover::WalSample& sample = *to.Add();
    sample.set_position(position);
    sample.set_time(encode(time));
  }
}

WalHistory decode_history(const WalSamples& from) {
  WalHistory history;
  for (const handover::WalSample& sample : from)
    history.add(sample.position(), decode_time(sample.time()));
  return history;
}

void encode_report(const HostReport& report, handover::HostReport& to) {
  to.set_standby(report.standby);
  to.set_read_only(report.read_only);
  to.set_system(report.system);
  to.set_timeline(report.timeline);
  to.set_position(report.position);
  if (report.received) to.set_received(*report.received);
  if (report.replay_age) to.set_replay_age_microseconds(report.replay_age->count());
  to.set_timeline_is_live(report.timeline_is_live);
  to.set_replay_paused(report.replay_paused);
  to.set_xmax(report.xmax);
  to.set_configuration(report.configuration);
}

HostReport decode_report(const handover::HostReport& from) {
  HostReport report{.standby = from.standby(),
                    .read_only = from.read_only(),
                    .system = from.system(),
                    .timeline = from.timeline(),
                    .position = from.position(),
                    .timeline_is_live = from.timeline_is_live(),
                    .replay_paused = from.replay_paused(),
                    .xmax = from.xmax(),
                    .configuration = from.configuration()};
  if (from.has_received()) report.received = from.received();
  if (from.has_replay_age_microseconds())
    report.replay_age = Duration(from.replay_age_microseconds());
  return report;
}

void encode_host(const Host& host, handover::Host& to) {
  const HostState::Memory& memory = host.state.memory();
  to.set_name(host.name);
  to.set_port(host.port);
  to.set_checked_address(host.checked_address.pack());
  to.set_has_worked(host.has_worked);
  to.set_max_connections(host.max_connections);
  to.set_status(encode_enum<handover::Host::Status>(memory.status));
  to.set_fault(encode_enum<handover::Host::Fault>(memory.fault));
  if (memory.report) encode_report(*memory.report, *to.mutable_report());
  to.set_last_error(memory.last_error);
  encode_history(memory.history, *to.mutable_history());
  encode_history(memory.xmax_history, *to.mutable_xmax_history());
  to.set_first_seen(encode(memory.first_seen));
  to.set_asked_at(encode(memory.asked_at));
  to.set_role_since(encode(memory.role_since));
  to.set_streamed_at(encode(memory.streamed_at));
  to.set_unreachable_since(encode(memory.unreachable_since));
  to.set_seen_promoted(memory.seen_promoted);
  to.set_highest_timeline(memory.highest_timeline);
  to.set_whole_records_end(memory.whole_records_end);
}

HostState::Memory decode_memory(const handover::Host& from) {
  return {.status = decode_enum(from.status(), HostState::Status::Lost),
          .fault = decode_enum(from.fault(), Fault::Other),
          .report = from.has_report() ? std::optional(decode_report(from.report())) : std::nullopt,
          .last_error = from.last_error(),
          .history = decode_history(from.history()),
          .first_seen = decode_time(from.first_seen()),
          .asked_at = decode_time(from.asked_at()),
          .role_since = decode_time(from.role_since()),
          .streamed_at = decode_time(from.streamed_at()),
          .unreachable_since = decode_time(from.unreachable_since()),
          .seen_promoted = from.seen_promoted(),
          .highest_timeline = from.highest_timeline(),
          .xmax_history = decode_history(from.xmax_history()),
          .whole_records_end = from.whole_records_end()};
}

void encode_list(const HostList& list, handover::HostList& to) {
  const HostGroup::Memory memory = list.group.memory();
  to.set_entry(list.entry);
  to.set_target_session_attrs(std::string(keyword(list.group.target())));
  for (std::size_t i = 0; i < list.hosts.size(); ++i) {
    handover::HostList::Member& member = *to.add_members();
    member.set_host(list.hosts[i]->text());
    member.set_fitness(encode_enum<handover::HostList::Member::Fitness>(memory.fitness[i]));
    member.set_follows(memory.lineages[i].follows);
    member.set_diverged_from(memory.lineages[i].diverged_from);
    member.set_since(encode(memory.lineages[i].since));
  }
  if (memory.writer) to.set_writer(*memory.writer);
  to.set_writer_timeline(memory.writer_timeline);
}

void restore_list(const handover::HostList& from, HostList& list) {
  if (keyword(list.group.target()) != from.target_session_attrs() ||
      !std::ranges::equal(list.hosts, from.members(), {}, &Host::text,
                          &handover::HostList::Member::host)) {
    return;
  }
  HostGroup::Memory memory{.writer_timeline = from.writer_timeline()};
  for (const handover::HostList::Member& member : from.members()) {
    memory.fitness.push_back(decode_enum(member.fitness(), HostGroup::Fitness::Lost));
    memory.lineages.push_back(
        {member.follows(), member.diverged_from(), decode_time(member.since())});
  }
  if (from.has_writer()) memory.writer = from.writer();
  expect_intact(list.group.restore(std::move(memory)));
}

}  // namespace

void encode_hosts(const Hosts& hosts, handover::Outline& to) {
  for (const auto& host : hosts.all()) encode_host(*host, *to.add_hosts());
  for (const auto& [entry, list] : hosts.lists()) {
    encode_list(*list, *to.add_host_lists());
    if (list->standbys) encode_list(*list->standbys, *to.add_host_lists());
  }
}

void restore_hosts(const handover::Outline& from, Hosts& hosts) {
  for (const handover::Host& saved : from.hosts()) {
    const auto host = hosts.host(saved.name(), saved.port());
    host->checked_address = decode_address(saved.checked_address());
    host->has_worked = saved.has_worked();
    host->max_connections = saved.max_connections();
    const auto watches_it = [&](const auto& each) {
      return each.second->watched() && each.second->index_of(*host);
    };
    if (std::ranges::any_of(hosts.lists(), watches_it)) host->state.restore(decode_memory(saved));
  }
  for (const handover::HostList& saved : from.host_lists()) {
    const auto found = hosts.lists().find(saved.entry());
    if (found == hosts.lists().end()) continue;
    restore_list(saved, *found->second);
    if (const auto& standbys = found->second->standbys) restore_list(saved, *standbys);
  }
}

}  // namespace cistern
