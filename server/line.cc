#include "server/line.h"

#include <algorithm>
#include <ranges>

namespace onnxmill {

std::list<Line::Place>::iterator Line::Find(uint64_t key) {
  return std::ranges::find(places_, key, [](const Place& it) { return it.demand.key; });
}

void Line::Advance(Clock::time_point now) {
  places_.remove_if([&](const Place& it) { return now - it.last_try > kLongestAbsence; });
  const auto overdue = std::ranges::find_if(places_, [&](const Place& it) {
    return it.head_since && now - *it.head_since > kLongestTurn;
  });
  if (overdue == places_.end()) return;
  overdue->head_since.reset();
  places_.splice(places_.end(), places_, overdue);
}

const Line::Place* Line::Return(uint64_t key, Clock::time_point now) {
  const auto place = Find(key);
  if (place == places_.end()) return nullptr;
  place->last_try = now;
  place->is_firm = true;
  return &*place;
}

void Line::Join(const Demand& demand, bool is_firm, Clock::time_point now) {
  if (const auto place = Find(demand.key); place != places_.end()) {
    place->demand.allowance = std::max(place->demand.allowance, demand.allowance);
  } else if (places_.size() < kMostPlaces) {
    places_.push_back({demand, now, is_firm});
  }
}

void Line::Leave(uint64_t key) {
  if (const auto place = Find(key); place != places_.end()) places_.erase(place);
}

const Line::Place* Line::Head(absl::FunctionRef<size_t(const std::string&)> jobs_of,
                              Clock::time_point now) {
  auto firm = places_ | std::views::filter(&Place::is_firm);
  const auto head = std::ranges::min_element(
      firm, {}, [&](const Place& it) { return jobs_of(it.demand.client); });
  if (head == firm.end()) return nullptr;
  if (!head->head_since) head->head_since = now;
  return &*head;
}

}  // namespace onnxmill
