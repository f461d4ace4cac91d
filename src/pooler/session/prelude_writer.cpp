#include "pooler/session/prelude_writer.h"

#include <algorithm>

namespace cistern {

void PreludeWriter::begin(Form form) {
  if (front() == nullptr) sent_.clear();
  form_ = form;
}

void PreludeWriter::run(Step step, std::string_view sql, std::string_view setting) {
  form_ == Form::Joined ? talk_.queue.lead_query(Role::Prelude, sql)
                        : talk_.queue.run(Role::Prelude, sql);
  note_sent(step, setting);
}

void PreludeWriter::run(Step step, const Routine& routine,
                        std::optional<std::string_view> argument) {
  if (form_ != Form::Prepared) return run(step, routine.sql);
  if (!has_kept(routine)) keep(step, routine);
  talk_.queue.call(Role::Prelude, routine.name, argument);
  note_sent(step);
}

bool PreludeWriter::has_kept(const Routine& routine) const {
  return std::ranges::count(talk_.server.statements.kept, routine.name) > 0;
}

// A server whose prelude fails is closed, so what is noted here need never be undone.
void PreludeWriter::keep(Step step, const Routine& routine) {
  ServerStatements& statements = talk_.server.statements;
  std::erase(statements.unused_names, routine.name);
  talk_.queue.close(Role::Prelude, routine.name);
  talk_.queue.parse(Role::Prelude, routine.name, routine.sql);
  statements.kept.push_back(routine.name);
  note_sent(step);
}

void PreludeWriter::note_sent(Step step, std::string_view setting) {
  if (sent_.empty() || sent_.back().step != step || step == Step::CustomSetting) {
    sent_.push_back({0, step, std::string(setting)});
  }
  sent_.back().end = talk_.queue.sent();
}

const PreludeWriter::Sent* PreludeWriter::front() const {
  const auto found = std::ranges::upper_bound(sent_, talk_.queue.answered(), {}, &Sent::end);
  return found == sent_.end() ? nullptr : &*found;
}

}  // namespace cistern
