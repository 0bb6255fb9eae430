// A job has one result, and one more for each variant.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "onnxmill/v1/job.pb.h"
#include "onnxmill/v1/report.pb.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

using Variants = google::protobuf::RepeatedPtrField<v1::Variant>;

inline constexpr int kMaxVariants = 32;

// The names and layout of each result, the job's own first. It checks the settings and the names of
// the variants, and that no two files could get one name, in any letter case.
absl::StatusOr<std::vector<v1::OutputSettings>> SettingsOfResults(const v1::OutputSettings& output,
                                                                  const Variants& variants);

// The same for one variant, without any check. `output` has both its names.
v1::OutputSettings SettingsOfVariant(v1::OutputSettings output, std::string_view variant);

// The job's chain, and then the variant's passes.
Chain WholeChain(Chain chain, const v1::Variant& variant);

// The same error, which says what variant it is about, if `variant` is not empty.
absl::Status OfVariant(const absl::Status& error, std::string_view variant);

// In a chain that a user wrote, the passes after variant(name=NAME) are that variant's. This moves
// them to `variants`.
absl::Status TakeVariants(Chain& chain, Variants& variants);

// The job's, then those that only a variant has, with its name.
std::vector<std::string> WarningsOf(const v1::Report& report);

}  // namespace onnxmill
