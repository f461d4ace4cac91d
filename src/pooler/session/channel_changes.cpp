#include "pooler/session/channel_changes.h"

#include <algorithm>

#include "pooler/session/encoding.h"
#include "pooler/wire/writer.h"

namespace cistern {

// A lone query that names no channel cannot tell whether the server listens to the client's.
bool ChannelChanges::needs_restoring(const SqlEffects& request, bool simple) const {
  return talk_.tracks && !talk_.client->channels.empty() && !on_server_ &&
         (!simple || request.has(effect::kChannels | effect::kBegins) ||
          !talk_.client->rare().opening.empty());
}

void ChannelChanges::restore(Prelude& prelude) {
  for (const std::string& channel : talk_.client->channels) {
    const auto name = to_client_encoding(channel, *talk_.client->reported);
    if (name) prelude.run("LISTEN " + quote_identifier(*name));
  }
  on_server_ = true;
}

bool ChannelChanges::listener_has(std::string_view notification) const {
  Reader reader(notification);
  reader.u32();
  const std::string_view channel = reader.text();
  return std::ranges::any_of(talk_.client->channels, [&](const std::string& old) {
    return to_client_encoding(old, *talk_.client->reported) == channel;
  });
}

void ChannelChanges::adopt(std::vector<std::string> found) {
  std::vector<std::string>& channels = talk_.client->channels;
  if (std::exchange(on_server_, false)) channels.clear();
  std::ranges::move(found, std::back_inserter(channels));
  std::ranges::sort(channels);
  channels.erase(std::ranges::unique(channels).begin(), channels.end());
}

}  // namespace cistern
