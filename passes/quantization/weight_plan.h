// Which weights of a model can be stored as integers, and which of them a plan stores.

#pragma once

#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "engine/rewrite/edit_context.h"
#include "passes/quantization/weight_forms.h"

namespace onnxmill {

// Weights that have the same bytes and are rounded alike. They go on sharing their bytes.
struct SharedWeight {
  using Key = std::tuple<const Payload*, DataType, uint64_t, bool, uint64_t, int, bool, CodeLayout,
                         Form::Method, bool, bool>;

  std::vector<PlannedWeight> holders;
  // Empty before it is rounded, and if its values are out of range.
  std::optional<QuantizedMatrix> matrix;

  const QuantizeJob& job() const { return holders.front().job; }
  Form::Method method() const { return holders.front().form.method; }
  // Whether its form asks for that, and it can: a table's rows are also read as they are.
  bool scales_channels() const;
  bool is_looked_up() const;
  // Equal for weights that give the same matrix.
  Key key() const;
  std::vector<LayerId> layers() const;
};

// A kept table that other layers read too gets a value of its own, so that theirs can be quantized.
// Returns how many did.
int64_t UntieKeptTables(Model& model, const KeptNodes& kept);

// The plan that gives `form` to the layers of each weight that can have it, with 8 bits if one of
// them is in `wide`. It counts the other weights, by the reason.
Plan PlanWeights(const Model& model, std::span<const Weight> weights, const Form& form,
                 KeptNodes kept, const KeptNodes& wide, EditContext& context);

// Gives embedding tables 8 bits, with a scale for each row: all of them, or those that `plan` has a
// layer for already.
enum class Tables : bool { kTied, kAll };
void PlanTables(const Model& model, std::span<const Weight> weights, Tables tables, Plan& plan,
                const EditContext& context);

// The weights that `plan` stores as integers for layers with float inputs. They are not rounded
// yet.
std::vector<SharedWeight> StoredWeightsOf(std::span<const Weight> weights, const Plan& plan);

// Puts what rounding has lost into the report. `harm` is the weight's Harm, if that was measured.
void NoteLossOf(const SharedWeight& weight, std::optional<double> harm, EditContext& context);

}  // namespace onnxmill
