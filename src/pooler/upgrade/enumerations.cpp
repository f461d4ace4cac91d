// Enumerations cross to the other process as numbers, and counters by their places. The two may be
// different releases, so an order that changes here raises kHandoverVersion.

#include "pooler/cluster/host_group.h"
#include "pooler/frontend/membership.h"
#include "pooler/routing/connection_counts.h"
#include "pooler/upgrade/fields.h"

namespace cistern {
namespace {

// Whether these are numbered from 0.
template <auto... kValues>
consteval bool are_numbered() {
  int next = 0;
  for (const auto value : {kValues...}) {
    if (static_cast<int>(value) != next) return false;
    ++next;
  }
  return true;
}

// Whether each of the schema's `count` values has the number of ours.
template <typename Ours, typename Theirs>
consteval bool same_numbers(int count, std::initializer_list<std::pair<Ours, Theirs>> pairs) {
  for (const auto& [ours, theirs] : pairs) {
    if (static_cast<int>(ours) != static_cast<int>(theirs)) return false;
  }
  return std::ssize(pairs) == count;
}

static_assert(same_numbers<ListeningSocket::Role, handover::ListeningSocket::Role>(
    handover::ListeningSocket::Role_ARRAYSIZE,
    {{ListeningSocket::Role::Clients, handover::ListeningSocket::CLIENTS},
     {ListeningSocket::Role::ClientsOwningFile, handover::ListeningSocket::CLIENTS_OWNING_FILE},
     {ListeningSocket::Role::Upgrades, handover::ListeningSocket::UPGRADES}}));

static_assert(same_numbers<Replication, handover::Replication>(
    handover::Replication_ARRAYSIZE, {{Replication::None, handover::NO_REPLICATION},
                                      {Replication::Physical, handover::PHYSICAL},
                                      {Replication::Logical, handover::LOGICAL}}));

static_assert(same_numbers<ConsoleRole, handover::Client::Console>(
    handover::Client::Console_ARRAYSIZE, {{ConsoleRole::None, handover::Client::NO_CONSOLE},
                                          {ConsoleRole::ByName, handover::Client::BY_NAME},
                                          {ConsoleRole::Owner, handover::Client::OWNER}}));

static_assert(same_numbers<HostState::Status, handover::Host::Status>(
    handover::Host::Status_ARRAYSIZE, {{HostState::Status::Unknown, handover::Host::UNKNOWN},
                                       {HostState::Status::Up, handover::Host::UP},
                                       {HostState::Status::Down, handover::Host::DOWN},
                                       {HostState::Status::Lost, handover::Host::LOST}}));

static_assert(same_numbers<Fault, handover::Host::Fault>(
    handover::Host::Fault_ARRAYSIZE, {{Fault::Unreachable, handover::Host::UNREACHABLE},
                                      {Fault::Restarting, handover::Host::RESTARTING},
                                      {Fault::Rejected, handover::Host::REJECTED},
                                      {Fault::Other, handover::Host::OTHER}}));

static_assert(same_numbers<HostGroup::Fitness, handover::HostList::Member::Fitness>(
    handover::HostList::Member::Fitness_ARRAYSIZE,
    {{HostGroup::Fitness::Fit, handover::HostList::Member::FIT},
     {HostGroup::Fitness::Undecided, handover::HostList::Member::UNDECIDED},
     {HostGroup::Fitness::Unfit, handover::HostList::Member::UNFIT},
     {HostGroup::Fitness::Lagging, handover::HostList::Member::LAGGING},
     {HostGroup::Fitness::Deposed, handover::HostList::Member::DEPOSED},
     {HostGroup::Fitness::Lost, handover::HostList::Member::LOST}}));

static_assert(same_numbers<Loss, handover::ClientSession::Loss>(
    handover::ClientSession::Loss_ARRAYSIZE, {{Loss::None, handover::ClientSession::NONE},
                                              {Loss::Untold, handover::ClientSession::UNTOLD},
                                              {Loss::Told, handover::ClientSession::TOLD}}));

static_assert(same_numbers<PoolMode, handover::Link::Mode>(
    handover::Link::Mode_ARRAYSIZE, {{PoolMode::Session, handover::Link::SESSION},
                                     {PoolMode::Transaction, handover::Link::TRANSACTION},
                                     {PoolMode::Statement, handover::Link::STATEMENT}}));

// The counters of Totals, which may grow at the end.

static_assert(
    are_numbered<Stat::ServerAssignments, Stat::Transactions, Stat::Queries, Stat::BytesReceived,
                 Stat::BytesSent, Stat::TransactionTime, Stat::QueryTime, Stat::WaitTime,
                 Stat::ClientParses, Stat::ServerParses, Stat::Binds, Stat::ClientLogins,
                 Stat::TlsQueries, Stat::WaitFailures, Stat::ClientErrors>());

static_assert(are_numbered<Pin::TempObject, Pin::AdvisoryLock, Pin::HeldCursor, Pin::Load,
                           Pin::Function, Pin::Sequence, Pin::FailedProbe, Pin::Other,
                           Pin::PrivilegedSetting, Pin::LongStatement, Pin::Link>());

static_assert(are_numbered<LoginFailure::Protocol, LoginFailure::Authentication,
                           LoginFailure::Admission, LoginFailure::Server>());

}  // namespace
}  // namespace cistern
