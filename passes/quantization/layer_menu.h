// The forms that each weight of a model can have, by name, and plans that mix them.

#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "passes/quantization/quantizer.h"

namespace onnxmill {

inline constexpr std::string_view kFloatForm = "float";
inline constexpr auto kFormNames = std::to_array<std::string_view>(
    {"static", "static_smoothed", "dynamic", "dynamic_smoothed", "int8", "int8_blocks", "int4"});

// One form, for every layer that can have it.
struct MenuEntry {
  std::string_view name;
  Plan plan;
};

// An entry for each of a quantizer's weights. Null means float.
using Picks = std::vector<const MenuEntry*>;

struct Menu {
  std::vector<MenuEntry> entries;
  KeptNodes kept;  // The nodes that no grid may touch, unless an entry gives them a form.

  Plan PlanOf(std::span<const Weight> weights, const Picks& picks) const;
};

bool IsOffered(const Weight& weight, const MenuEntry& entry);

// Inlines functions and exposes layers, as a menu needs.
absl::Status PrepareForAMenu(Model& model, PassContext& context);

// Calibrates `quantizer` for the forms of these names. `method` rounds to 4 bits. `samples` have to
// outlive the quantizer, and may be null for the weights' forms with the nearest code.
absl::StatusOr<Menu> MakeMenu(Quantizer& quantizer, std::span<const std::string_view> names,
                              Form::Method method, const SplitSamples* samples,
                              PassContext& context);

// What a chain calls each weight. No two are equal.
std::vector<std::string> NamesOf(std::span<const Weight> weights);

// Writes the model, and tells the report what became of each weight.
absl::StatusOr<Model> ApplyPicks(Quantizer& quantizer, const Menu& menu, const Picks& picks,
                                 PassContext& context);

}  // namespace onnxmill
