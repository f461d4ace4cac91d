#include "insights/history/frame_codec.h"

#include <cmath>
#include <utility>

#include "insights/history/bytes.h"

// Format 1 is seven lists:
//   five of totals:  name, wait, count
//   metrics:         name, count, sum, and the highest value unless count is 1
//   statements:      query id, calls, rows, time
// Format 2 is:
//   a section with six lists of totals, whose names are differences; empty if there are none
//   whether the combinations are thinned, and a section with their list: a byte that says which
//     of the seven names and the count differ from the entry before, and then those
//   metrics as in format 1, and lists of statements, plans, blocking and culprits
namespace cistern::insights {
namespace {

constexpr unsigned kCountDiffers = 1U << kDimensions;

constexpr std::array kSessionFields = {
    &SessionFigures::seen,          &SessionFigures::pid,
    &SessionFigures::started,       &SessionFigures::transaction_seconds,
    &SessionFigures::state_seconds, &SessionFigures::xid_age,
    &SessionFigures::victims};

// Work is stored as whole numbers, and so its time in microseconds.
double stored_scale(double Work::* field) { return field == &Work::time_ms ? 1000 : 1; }

ByteWriter write_totals(const Frame& frame) {
  ByteWriter out;
  if (!frame.has_totals()) return out;
  for (const std::vector<LoadCell>& cells : frame.totals) {
    NameId previous = 0;
    out.list(cells, [&](const LoadCell& cell) {
      out.integer(cell.name - std::exchange(previous, cell.name));
      out.integer(cell.wait);
      out.integer(cell.count);
    });
  }
  return out;
}

bool read_totals(ByteReader in, Frame& frame) {
  for (std::vector<LoadCell>& cells : frame.totals) {
    NameId name = 0;
    in.list(cells, [&](LoadCell& cell) {
      cell.name = name += in.integer();
      cell.wait = in.integer();
      cell.count = in.integer();
    });
  }
  return in.ended_well();
}

ByteWriter write_combinations(const Frame& frame) {
  ByteWriter out;
  Combination previous;
  out.list(frame.combinations, [&](const Combination& each) {
    unsigned differs = each.count != previous.count ? kCountDiffers : 0;
    for (std::size_t i = 0; i < kDimensions; ++i) {
      if (each.names[i] != previous.names[i]) differs |= 1U << i;
    }
    out.byte(differs);
    for (std::size_t i = 0; i < kDimensions; ++i) {
      if ((differs >> i & 1) != 0) out.integer(each.names[i]);
    }
    if ((differs & kCountDiffers) != 0) out.integer(each.count);
    previous = each;
  });
  return out;
}

bool read_combinations(ByteReader in, Frame& frame) {
  Combination current;
  in.list(frame.combinations, [&](Combination& each) {
    const unsigned differs = in.byte();
    for (std::size_t i = 0; i < kDimensions; ++i) {
      if ((differs >> i & 1) != 0) current.names[i] = in.integer();
    }
    if ((differs & kCountDiffers) != 0) current.count = in.integer();
    each = current;
  });
  return in.ended_well();
}

void write_sessions(const std::vector<StoredSession>& sessions, ByteWriter& out) {
  out.list(sessions, [&](const StoredSession& each) {
    out.byte(static_cast<unsigned>(each.blame));
    for (const auto field : kSessionFields) out.integer(each.*field);
    out.list(each.blocked_by, [&](std::int64_t pid) { out.integer(pid); });
    for (const NameId name : each.names) out.integer(name);
    out.integer(each.state);
    out.integer(each.handle);
  });
}

void read_sessions(ByteReader& in, std::vector<StoredSession>& sessions) {
  in.list(sessions, [&](StoredSession& each) {
    each.blame = static_cast<Blame>(in.byte());
    for (const auto field : kSessionFields) each.*field = in.integer();
    in.list(each.blocked_by, [&](std::int64_t& pid) { pid = in.integer(); });
    for (NameId& name : each.names) name = in.integer();
    each.state = in.integer();
    each.handle = in.integer();
  });
}

void read_metrics(ByteReader& in, Frame& frame) {
  in.list(frame.metrics, [&](std::pair<NameId, Measure>& entry) {
    auto& [name, measure] = entry;
    name = in.integer();
    measure.count = in.integer();
    measure.sum = in.real();
    measure.highest = measure.count == 1 ? measure.sum : in.real();
  });
}

bool read_first_format(ByteReader in, Frame& frame) {
  frame = {};
  for (std::size_t i = 0; i < static_cast<std::size_t>(Dimension::Tag); ++i) {
    in.list(frame.totals[i], [&](LoadCell& cell) {
      cell.name = in.integer();
      cell.wait = in.integer();
      cell.count = in.integer();
    });
  }
  read_metrics(in, frame);
  in.list(frame.statements, [&](StatementWork& each) {
    each.query_id = in.integer();
    each.work.calls = static_cast<double>(in.integer());
    each.work.rows = static_cast<double>(in.integer());
    each.work.time_ms = in.real();
  });
  return in.ended_well();
}

bool read_load(ByteReader& in, LoadDetail detail, Frame& frame) {
  const std::string_view totals = in.section();
  frame.thinned = in.byte() != 0;
  const std::string_view combinations = in.section();
  if (totals.empty() || detail == LoadDetail::Combinations || detail == LoadDetail::None) {
    frame.totals = {};
  } else if (!read_totals(ByteReader(totals), frame)) {
    return false;
  }
  if (detail != LoadDetail::None && (detail != LoadDetail::Totals || totals.empty())) {
    return read_combinations(ByteReader(combinations), frame);
  }
  frame.combinations.clear();
  return true;
}

}  // namespace

std::string encode_frame(const Frame& frame) {
  ByteWriter out;
  out.section(write_totals(frame));
  out.byte(frame.thinned ? 1 : 0);
  out.section(write_combinations(frame));
  out.list(frame.metrics, [&](const std::pair<NameId, Measure>& entry) {
    const auto& [name, measure] = entry;
    out.integer(name);
    out.integer(measure.count);
    out.real(measure.sum);
    if (measure.count != 1) out.real(measure.highest);
  });
  out.list(frame.statements, [&](const StatementWork& each) {
    out.integer(each.query_id);
    out.integer(each.lead);
    out.integer(each.length);
    for (const auto field : Work::kFields) {
      out.integer(std::llround(each.work.*field * stored_scale(field)));
    }
  });
  out.list(frame.plans, [&](const PlanTally& each) {
    out.integer(each.statement);
    out.integer(each.plan);
    out.integer(each.runs);
    out.real(each.time_ms);
    out.integer(each.first_seen);
    out.integer(each.last_seen);
  });
  write_sessions(frame.blocking, out);
  write_sessions(frame.culprits, out);
  return out.take();
}

bool decode_frame(std::string_view bytes, std::int64_t format, LoadDetail detail, Frame& frame) {
  ByteReader in(bytes);
  if (format == 1) return read_first_format(in, frame);
  if (!read_load(in, detail, frame)) return false;
  read_metrics(in, frame);
  in.list(frame.statements, [&](StatementWork& each) {
    each.query_id = in.integer();
    each.lead = in.integer();
    each.length = in.integer();
    for (const auto field : Work::kFields) {
      each.work.*field = static_cast<double>(in.integer()) / stored_scale(field);
    }
  });
  in.list(frame.plans, [&](PlanTally& each) {
    each.statement = in.integer();
    each.plan = in.integer();
    each.runs = in.integer();
    each.time_ms = in.real();
    each.first_seen = in.integer();
    each.last_seen = in.integer();
  });
  read_sessions(in, frame.blocking);
  read_sessions(in, frame.culprits);
  return in.ended_well();
}

}  // namespace cistern::insights
