#pragma once

#include "pooler/session/effect_resolver.h"

namespace cistern {

// Judges what earlier clients may have left on a server, and notes what this one may leave.
//
// The catalog can be a moment old, so it is not trusted to say what users' code has left.
class Leftovers {
 public:
  Leftovers(Conversation& talk, EffectResolver& resolver) : talk_(talk), resolver_(resolver) {}

  // The version of the catalog by which the server is judged.
  std::uint64_t epoch() const {
    const bool follows = talk_.tracks || talk_.shared != nullptr;
    return follows ? resolver_.knowledge().epoch : talk_.server.catalog_epoch;
  }
  bool catalog_changed() const { return talk_.server.catalog_epoch != epoch(); }

  // Whether the server must be scrubbed for the request. `is_held` says that it has state which
  // this client counts on.
  bool need_scrub(const SqlEffects& request, bool is_held) const;
  // Whether another client has read from it since the last scrub, and for the second, whether that
  // could show in this request.
  bool has_others_reads() const;
  bool would_meet_others_reads(const SqlEffects& request) const;
  // Whether the request's code could find a statement that another client's code has prepared.
  bool must_sweep_statements(const SqlEffects& request) const;
  // Connections of dblink.
  bool can_find_links() const;
  bool may_have_links() const;

  void note_reader();
  void note_shared_reads();
  void note_foreign_sessions(const SqlEffects& request);

 private:
  Conversation& talk_;
  EffectResolver& resolver_;
};

}  // namespace cistern
