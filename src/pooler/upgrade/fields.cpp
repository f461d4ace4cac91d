#include "pooler/upgrade/fields.h"

namespace cistern {

std::uint32_t OutgoingFrame::attach(Fd socket) {
  if (!socket) return UINT32_MAX;  // which the other side finds damaged
  sockets.push_back(std::move(socket));
  return sockets.size() - 1;
}

Fd take_socket(std::vector<Fd>& sockets, std::uint32_t place) {
  expect_intact(place < sockets.size() && sockets[place]);
  return std::move(sockets[place]);
}

void encode(const Parameters& parameters, handover::Parameters& to) {
  parameters.for_each([&](std::string_view name, std::string_view value) {
    to.add_names_and_values(std::string(name));
    to.add_names_and_values(std::string(value));
  });
}

Parameters decode(const handover::Parameters& from) {
  const TextList& texts = from.names_and_values();
  expect_intact(texts.size() % 2 == 0);
  Parameters parameters;
  for (int i = 0; i < texts.size(); i += 2) {
    expect_intact(!texts[i].contains('\0') && !texts[i + 1].contains('\0'));
    parameters.set(texts[i], texts[i + 1]);
  }
  return parameters;
}

void encode(const Refusal& refusal, handover::Refusal& to) {
  to.set_code(refusal.code);
  to.set_message(refusal.message);
}

void encode(const Route& route, handover::RouteName& to) {
  to.set_database(route.database->name);
  to.set_user(route.user->name);
  to.set_standby(route.standby);
}

Address decode_address(std::string_view packed) {
  const auto address = Address::unpack(packed);
  expect_intact(address.has_value());
  return address.value_or(Address());
}

}  // namespace cistern
