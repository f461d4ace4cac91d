#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "pooler/catalog/builder.h"
#include "pooler/wire/time.h"

namespace cistern {

// All that is known of one database's code at one moment. It never changes.
struct Knowledge {
  // Adds what the mentions in `effects` reach. Returns false if that is not known for all of them,
  // in which case it has added what was true earlier, and `unknown`, if given, gains their names.
  bool resolve(SqlEffects& effects, std::vector<std::string>* unknown = nullptr) const;
  // For SQL to which that gives effect::kUntraceable. If its constants name all the settings that
  // it makes, returns its effects with those in place of that flag.
  std::optional<SqlEffects> resolve_tracing(std::string_view sql, SqlEffects scanned) const;
  // For SQL to which it gives effect::kComputesSetting. Adds the settings that its constants have
  // helpers read, or set locally.
  void add_named_settings(std::string_view sql, SqlEffects& effects) const;
  // Whether `resolve` would return true and add nothing.
  bool is_plain(const Mentions& mentions) const;
  // All that they reach, effect::kOfReads too. Nothing if `resolve` would return false.
  std::optional<effect::Flags> flags_reached_by(const Mentions& mentions) const;
  bool has_relation(std::string_view name) const;
  bool may_have_function(std::string_view name) const;
  // The same knowledge, taken to be true still. It is for when the server cannot be asked.
  Knowledge as_last_known() const {
    return {whole, looked_up ? looked_up : lapsed, whole != nullptr, epoch};
  }

  // Those that any code sets, and so dynamic SQL may.
  std::vector<std::string> custom_settings() const;
  // Those that code only reads, which dynamic SQL may set all the same.
  std::vector<std::string> read_settings() const {
    return whole ? whole->read_settings : std::vector<std::string>();
  }
  // Whether some code may read a sequence's value that an earlier transaction left.
  bool reads_old_sequences() const { return !whole || whole->reads_old_sequences; }
  bool has_dynamic_triggers() const { return !whole || whole->has_dynamic_triggers; }

  std::shared_ptr<const Catalog> whole;      // null until it has been read
  std::shared_ptr<const Catalog> looked_up;  // names that were asked for since; may be null
  bool current = false;                      // `whole` is not known to be out of date
  std::uint64_t epoch = 0;                   // rises with each change that is noticed
  std::shared_ptr<const Catalog> lapsed;     // the last `looked_up`, for its custom settings
};

// Holds a database's Knowledge, for all threads. Reading it takes no lock unless it has changed.
class KnowledgeStore {
 public:
  // Brings `held` up to date. What nobody has confirmed for a while stops counting as current.
  void refresh(std::shared_ptr<const Knowledge>& held, Time now) {
    if (now > good_until_.load(std::memory_order_relaxed)) expire(now);
    if (held.get() != address_.load(std::memory_order_acquire)) held = latest();
  }
  std::shared_ptr<const Knowledge> latest() const;

  // The catalog has changed, or may have.
  void outdate();
  // Each of these says what was true at `epoch`, which counts only if that has not ended.
  void add_looked_up(Catalog catalog, std::uint64_t epoch);
  void set_whole(std::shared_ptr<const Catalog> whole, std::uint64_t epoch, Time now);
  void confirm(std::uint64_t epoch, Time now);

  // Whether a client should keep its server for a moment after it advances a sequence, because code
  // may read that value in its next transaction. A few holds that ran out unused end the practice,
  // unless such code has run lately.
  bool should_hold_sequences(const Knowledge& knowledge) const;
  void note_sequence_reader() { may_read_sequences_ = true; }
  // A request runs code that may read such a value, though it may just as well not.
  void note_sequence_read();
  // Such code has failed for want of the value.
  void note_missed_sequence();
  // For a read that may be of a number just drawn. It counts only after such a miss.
  void renew_missed_sequence();
  void note_unused_hold() { ++unused_holds_; }

  // Rises with each setval. Numbers that a server has cached before one are not for new clients.
  std::uint64_t sequence_epoch() const { return sequence_epoch_; }
  void note_setval() { ++sequence_epoch_; }

  // A change in a prepared transaction shows only at some later COMMIT PREPARED.
  void note_prepared_change(Time now) { prepared_change_until_ = now + std::chrono::minutes(1); }
  bool may_commit_change(Time now) const { return now < prepared_change_until_.load(); }

 private:
  // Each `refresh` keeps this within a few seconds of the present.
  Time roughly_now() const { return good_until_; }
  void expire(Time now);
  void publish_lapsed(std::uint64_t epoch);
  void publish(Knowledge knowledge);

  mutable std::mutex mutex_;
  std::shared_ptr<const Knowledge> latest_ = std::make_shared<const Knowledge>();
  std::atomic<const Knowledge*> address_{latest_.get()};
  std::atomic<Time> good_until_{Time()};
  std::atomic<bool> may_read_sequences_{false};
  std::atomic<Time> holds_until_{Time()};
  std::atomic<Time> remembers_read_until_{Time()};
  std::atomic<Time> remembers_miss_until_{Time()};
  std::atomic<std::uint64_t> sequence_epoch_{1};
  std::atomic<Time> prepared_change_until_{Time()};
  std::atomic<unsigned> unused_holds_{0};
};

}  // namespace cistern
