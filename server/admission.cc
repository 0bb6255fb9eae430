#include "server/admission.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"

namespace onnxmill {
namespace {

absl::Status TooLittleSpace(uint64_t needed, uint64_t free) {
  return Error(Reason::kBusy, "the server is busy: the job needs ", FormatSize(needed),
               " of scratch space, and other jobs leave ", FormatSize(free), ".");
}

}  // namespace

absl::Status Draining() {
  return Error(Reason::kDraining, "the server is shutting down.\nTry again, on another replica.");
}

Admission::Ticket::~Ticket() {
  if (owner_ == nullptr) return;
  const std::scoped_lock lock(owner_->mutex_);
  owner_->holdings_.erase(holding_);
  if (owner_->holdings_.empty()) owner_->emptied_.notify_all();
}

// It passes the line: its upload is done, and would be lost.
absl::Status Admission::Ticket::RaiseAllowance(uint64_t bytes) {
  Demand& demand = holding_->demand;
  if (bytes <= demand.allowance) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(owner_->CheckBudget(demand.input, bytes));
  const std::scoped_lock lock(owner_->mutex_);
  const Clock::time_point now = owner_->now_();
  const uint64_t budget = owner_->capacity_.budget_bytes;
  const uint64_t free = budget - (owner_->LoadAt(now).reserved_bytes - demand.bytes());
  if (demand.input + bytes <= free) {
    demand.allowance = bytes;
    return absl::OkStatus();
  }
  // One that grows step by step should not upload its model for each step.
  Demand next = demand;
  next.allowance = next_try_ =
      has_grown_before_ ? bytes + std::min(bytes, budget - demand.input - bytes) : bytes;
  owner_->line_.Join(next, /*is_firm=*/true, now);
  return TooLittleSpace(demand.input + bytes, free);
}

void Admission::Ticket::NoteTransfer(uint64_t bytes) {
  const std::scoped_lock lock(owner_->mutex_);
  const Clock::time_point latest = owner_->now_() + std::chrono::seconds(1);
  const Clock::duration earned = FromSeconds(static_cast<double>(bytes) / kBriskBytesPerSecond);
  holding_->slow_at = std::min(holding_->slow_at.value_or(latest) + earned, latest);
}

void Admission::Ticket::EndTransfer() {
  const std::scoped_lock lock(owner_->mutex_);
  holding_->slow_at.reset();
}

absl::Status Admission::CheckBudget(uint64_t input, uint64_t allowance) const {
  const uint64_t budget = capacity_.budget_bytes;
  if (input <= budget && allowance <= budget - input) return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded, "the job needs ", FormatSize(input), " for its input and ",
      FormatSize(allowance), " for its output, more than the server's whole scratch budget of ",
      FormatSize(budget), ".\nConvert it locally, or on a server with a larger --scratch-budget.");
}

// A slow transfer gives it up, as it does any place.
bool Admission::IsQuickPlaceTaken(const Load& load, Clock::time_point now) const {
  const bool all_slow_ones_fit = load.slow_transfers <= capacity_.slow_transfers;
  return std::ranges::any_of(holdings_, [&](const Holding& it) {
    return it.demand.is_quick && !(all_slow_ones_fit && it.IsSlowAt(now));
  });
}

absl::Status Admission::CheckRoom(const Demand& demand, const Line::Place* head,
                                  Clock::time_point now) const {
  const Load load = LoadAt(now);
  uint64_t taken_bytes = load.reserved_bytes;
  if (head != nullptr) {
    uint64_t with_head = head->demand.bytes();
    for (const Holding& it : holdings_) {
      if (it.since >= head->head_since) with_head += it.demand.bytes();
    }
    taken_bytes = std::clamp(with_head, taken_bytes, capacity_.budget_bytes);
  }
  if (const uint64_t free = capacity_.budget_bytes - taken_bytes; demand.bytes() > free) {
    return TooLittleSpace(demand.bytes(), free);
  }

  const bool has_quick_job = IsQuickPlaceTaken(load, now);
  const uint32_t places = capacity_.places + (has_quick_job && !demand.is_quick ? 1 : 0) +
                          std::min(load.slow_transfers, capacity_.slow_transfers);
  if ((demand.is_quick && !has_quick_job) || load.jobs + (head != nullptr ? 1 : 0) < places) {
    return absl::OkStatus();
  }
  return Error(Reason::kBusy, "the server is busy with ", Plural(load.jobs, "job"),
               head != nullptr ? ", and another is next in line." : ".");
}

absl::StatusOr<Admission::Ticket> Admission::Admit(Demand demand) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return Draining();
  ABSL_RETURN_IF_ERROR(CheckBudget(demand.input, demand.input));
  const Clock::time_point now = now_();
  line_.Advance(now);
  if (const Line::Place* own = line_.Return(demand.key, now)) {
    demand.allowance = std::max(demand.allowance, own->demand.allowance);
  }
  // A client may have its figure from a replica with more space.
  demand.allowance =
      std::clamp(demand.allowance, demand.input, capacity_.budget_bytes - demand.input);

  absl::flat_hash_map<std::string_view, size_t> jobs;
  for (const Holding& it : holdings_) ++jobs[it.demand.client];
  const Line::Place* head =
      line_.Head([&](const std::string& client) { return jobs[client]; }, now);
  if (head != nullptr && head->demand.key == demand.key) head = nullptr;
  if (absl::Status refusal = CheckRoom(demand, head, now); !refusal.ok()) {
    line_.Join(demand, /*is_firm=*/false, now);
    return refusal;
  }
  // After BUSY, which ends the search: where servers are full, it would only add to their load.
  if (const Load load = LoadAt(now); demand.needs_a_free_worker &&
                                     load.jobs - load.slow_transfers >= capacity_.workers &&
                                     (!demand.is_quick || IsQuickPlaceTaken(load, now))) {
    return Error(Reason::kNoFreeWorker, "all of the server's workers are taken.");
  }
  line_.Leave(demand.key);
  return Ticket(this, holdings_.insert(holdings_.end(), {std::move(demand), now}));
}

void Admission::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

bool Admission::WaitUntilEmpty(Clock::time_point deadline, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return emptied_.wait_until(lock, stop, deadline, [&] { return holdings_.empty(); });
}

Admission::Load Admission::LoadAt(Clock::time_point now) const {
  Load load = {.refused = static_cast<uint32_t>(line_.size())};
  for (const Holding& it : holdings_) {
    ++load.jobs;
    load.slow_transfers += it.IsSlowAt(now) ? 1 : 0;
    load.reserved_bytes += it.demand.bytes();
  }
  return load;
}

Admission::Load Admission::load() {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = now_();
  line_.Advance(now);
  return LoadAt(now);
}

}  // namespace onnxmill
