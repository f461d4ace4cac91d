#pragma once

#include <stdexcept>

#include "pooler/environment/server_connection.h"
#include "pooler/routing/directory.h"
#include "pooler/upgrade/handover.pb.h"
#include "pooler/upgrade/link.h"

// The values that all parts of the schema use.

namespace cistern {

// Thrown while a frame is read, and caught where it arrived.
struct DamagedFrame : std::runtime_error {
  DamagedFrame() : std::runtime_error("the state that was handed over is damaged") {}
};

inline void expect_intact(bool intact) {
  if (!intact) throw DamagedFrame();
}

// A frame that is being written, with the sockets that go with it.
struct OutgoingFrame {
  explicit OutgoingFrame(HandoverLink& its_link) : link(its_link) {}
  std::uint32_t attach(Fd socket);
  void send() { link.send(frame.SerializeAsString(), std::move(sockets)); }
  handover::Frame* operator->() { return &frame; }

  HandoverLink& link;
  handover::Frame frame;
  std::vector<Fd> sockets;
};

Fd take_socket(std::vector<Fd>& sockets, std::uint32_t place);

inline std::int64_t encode(Time time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}
inline Time decode_time(std::int64_t nanoseconds) {
  return Time(std::chrono::nanoseconds(nanoseconds));
}

// The schema's enumerations have the same order as the pooler's, as enumerations.cpp asserts.
template <typename Theirs, typename Ours>
Theirs encode_enum(Ours value) {
  return static_cast<Theirs>(value);
}
template <typename Ours>
Ours decode_enum(int value, Ours last) {
  expect_intact(value >= 0 && value <= static_cast<int>(last));
  return static_cast<Ours>(value);
}

using TextList = google::protobuf::RepeatedPtrField<std::string>;
inline void encode(const std::vector<std::string>& texts, TextList& to) {
  to.Add(texts.begin(), texts.end());
}
inline std::vector<std::string> decode(const TextList& from) { return {from.begin(), from.end()}; }

void encode(const Parameters& parameters, handover::Parameters& to);
Parameters decode(const handover::Parameters& from);

void encode(const Refusal& refusal, handover::Refusal& to);
inline Refusal decode(const handover::Refusal& from) { return {from.code(), from.message()}; }

void encode(const Route& route, handover::RouteName& to);
inline RoutePtr decode(const handover::RouteName& from, Directory& directory) {
  const RoutePtr home = directory.route(from.database(), from.user());
  return from.standby().empty() ? home : directory.standby_route(home, from.standby());
}

Address decode_address(std::string_view packed);

}  // namespace cistern
