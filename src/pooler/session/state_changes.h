#pragma once

#include "pooler/session/channel_changes.h"
#include "pooler/session/hidden_tables.h"
#include "pooler/session/leftovers.h"
#include "pooler/session/library_loads.h"
#include "pooler/session/pin_keeper.h"
#include "pooler/session/placement.h"
#include "pooler/session/sequences.h"
#include "pooler/session/setting_changes.h"
#include "pooler/session/temp_tables.h"

namespace cistern {

// What a link's requests may have done to the session, with a part for each kind of state.
class StateChanges {
  Conversation& talk_;

 public:
  StateChanges(Conversation& talk, UnnamedStatement& unnamed, EffectResolver& resolver)
      : talk_(talk),
        placement(talk, unnamed),
        sequences(talk, resolver),
        leftovers(talk, resolver) {}

  void begin_link();
  // Notes the effects of a request that has been sent to run. Without `sql`, they are more news of
  // the last one.
  void note(const SqlEffects& request, std::string_view sql);
  // Notes connections of dblink that no probe can find.
  void note_hidden_links(std::string_view sql);

  bool has(effect::Flags any) const { return (flags & any) != 0; }
  const Pins& pins() const { return keeper.pins(); }
  // Whether the next request is in a transaction block, or may be.
  bool in_block() const { return talk_.queue.status() != 'I' || has(effect::kBegins); }
  // Whether the server may hold anything of the client's that a later prelude would not remove.
  bool leaves_state() const { return pins().need_cleaning() || has(effect::kProbed); }
  // Whether the client's channels must be settled with the pool's listener before it hears that
  // its transaction is over.
  bool involves_channels() const {
    return talk_.tracks && (!talk_.client->channels.empty() || has(effect::kChannels));
  }

  Placement placement;
  SettingChanges settings{talk_};
  Sequences sequences;
  TempTables temp_tables{talk_};
  ChannelChanges channels{talk_};
  LibraryLoads libraries{talk_};
  Leftovers leftovers;
  PinKeeper keeper{talk_};
  HiddenTables hidden_tables{talk_, keeper.pins()};

  effect::Flags flags = 0;  // the effects of this transaction, and those still to be probed
  bool committed = false;   // a transaction has, since the last probe, with state to be found
};

}  // namespace cistern
