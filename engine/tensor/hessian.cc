#include "engine/tensor/hessian.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/parallel.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/product_kernels.h"

namespace onnxmill {
namespace {

constexpr size_t kRowsInOneSum = 256;

// The last panels are the longest, so they go first.
void ForEachPanel(size_t first, size_t end, int threads, absl::FunctionRef<void(size_t)> work) {
  ParallelFor(threads, end - first, [&](size_t i) {
    work(end - 1 - i);
    return absl::OkStatus();
  }).IgnoreError();
}

// Adds `factor` times left' right to `rows` rows of a panel. All three have a panel's width.
void AddToPanel(float factor, const float* left, const float* right, size_t depth, float* sums,
                size_t rows) {
  AddProduct({factor, left, 1, Hessian::kPanel, right, sums, rows, Hessian::kPanel, depth});
}

}  // namespace

uint64_t Hessian::BytesFor(size_t channels) {
  const size_t panels = (channels + kPanel - 1) / kPanel;
  return sizeof(float) * (StartOf(panels) + (panels * kPanel * kRowsInOneSum));
}

float* Hessian::WaitingIn(size_t panel) {
  return &sums_[StartOf(panels_) + (panel * kRowsInOneSum * kPanel)];
}

void Hessian::Add(std::span<const float> rows, float weight, int threads) {
  const float root = std::sqrt(weight);
  for (; !rows.empty(); rows = rows.subspan(channels_)) {
    for (size_t left = 0; left < channels_; left += kPanel) {
      std::ranges::transform(rows.subspan(left, std::min(kPanel, channels_ - left)),
                             WaitingIn(left / kPanel) + (waiting_ * kPanel),
                             [&](float it) { return root * it; });
    }
    if (++waiting_ == kRowsInOneSum) Flush(threads);
  }
}

void Hessian::Flush(int threads) {
  const size_t depth = std::exchange(waiting_, 0);
  ForEachPanel(0, panels_, threads, [&](size_t panel) {
    for (size_t band = 0; band <= panel; ++band) {
      AddToPanel(1, WaitingIn(band), WaitingIn(panel), depth, &at(band * kPanel, panel * kPanel),
                 kPanel);
    }
  });
}

absl::Status Hessian::Add(const Hessian& other) {
  const PayloadPtr sums =
      other.is_in_memory() ? BorrowedPayload(std::as_bytes(std::span(other.sums_))) : other.aside_;
  std::vector<float> tile(kPanel * kPanel);
  for (size_t at = 0; at < StartOf(panels_); at += tile.size()) {
    ABSL_RETURN_IF_ERROR(FloatFormat::Of(DataType::kFloat)->Read(*sums, at, tile));
    std::ranges::transform(tile, std::span(sums_).subspan(at), &sums_[at], std::plus());
  }
  return absl::OkStatus();
}

void Hessian::Swap(size_t first, size_t second) {
  for (size_t i = 0; i < first; ++i) std::swap(at(i, first), at(i, second));
  for (size_t i = first + 1; i < second; ++i) std::swap(at(first, i), at(i, second));
  for (size_t i = second + 1; i < channels_; i = (i / kPanel + 1) * kPanel) {
    std::swap_ranges(&at(first, i), &at(first, i) + kPanel - (i % kPanel), &at(second, i));
  }
  std::swap(at(first, first), at(second, second));
}

void Hessian::Reorder(std::span<const size_t> order) {
  std::vector<size_t> channel_at(channels_);
  std::iota(channel_at.begin(), channel_at.end(), 0);
  std::vector<size_t> place_of = channel_at;
  for (size_t place = 0; place < channels_; ++place) {
    const size_t from = place_of[order[place]];
    if (from == place) continue;
    Swap(place, from);
    channel_at[from] = channel_at[place];
    place_of[channel_at[from]] = from;
  }
}

// The bands above are done, and so is this band's tile on the diagonal, unless it is this one.
bool Hessian::FactorTile(size_t band, size_t panel) {
  const size_t top = band * kPanel;
  float* tile = &at(top, panel * kPanel);
  const float* diagonal = &at(top, top);
  AddToPanel(-1, &at(0, top), &at(0, panel * kPanel), top, tile, kPanel);
  for (size_t i = 0; i < kPanel; ++i) {
    float* row = tile + (i * kPanel);
    AddToPanel(-1, diagonal + i, tile, i, row, 1);
    const float pivot = band == panel ? std::sqrt(row[i]) : diagonal[(i * kPanel) + i];
    if (!std::isnormal(pivot)) return false;
    if (band == panel) std::fill_n(row, i, 0);
    const float inverse = 1 / pivot;
    for (size_t column = 0; column < kPanel; ++column) row[column] *= inverse;
  }
  return true;
}

bool Hessian::Factor(int threads) {
  for (size_t i = channels_; i < panels_ * kPanel; ++i) at(i, i) = 1;
  for (size_t band = 0; band < panels_; ++band) {
    if (!FactorTile(band, band)) return false;
    ForEachPanel(band + 1, panels_, threads, [&](size_t panel) { FactorTile(band, panel); });
  }
  return true;
}

absl::Status Hessian::SetAside(Spill& spill) {
  if (aside_ != nullptr) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(aside_, spill.Lend(*BorrowedPayload(std::as_bytes(std::span(sums_)))));
  sums_ = std::vector<float>();
  return absl::OkStatus();
}

absl::Status Hessian::TakeBack() {
  if (aside_ == nullptr) return absl::OkStatus();
  sums_.resize(aside_->size() / sizeof(float));
  const PayloadPtr aside = std::exchange(aside_, nullptr);
  return aside->Read(0, {reinterpret_cast<char*>(sums_.data()), aside->size()});
}

}  // namespace onnxmill
