// A report as rows of printable text, for the terminal and for the web page. A table's first row is
// its heading, unless it says otherwise.

#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/columns.h"
#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

std::string Milliseconds(double seconds);

Rows SizeRows(const v1::ModelSummary& before, const v1::ModelSummary& after);
// The operators whose count changed come first.
Rows OperatorRows(const v1::ModelSummary& before, const v1::ModelSummary& after);
// It has no heading.
Rows PassRows(const v1::Report& report);
// The worst `count` of the outputs that decide, in each kind of run, and then of the others.
Rows OutputRows(const v1::Verification& verification, size_t count);
// The limits that the first `count` deciding outputs were held to, each with its figure.
Rows LimitRows(const v1::Verification& verification, size_t count);

// The suspects and the layers of most growth, in the model's order, with their whole names.
Rows LayerRows(const v1::Verification& verification, size_t count);

// The job's own report, then that of each variant.
std::vector<const v1::Report*> ResultsOf(const v1::Report& report);
// The first of those, or of a folder's, with the worst verdict, or else with the weakest standard.
const v1::Report& LeastProven(const v1::Report& report);
// The input and each result, by size, accuracy and time. `output` names the job's own result.
Rows VariantRows(const v1::Report& report, std::string_view output);
// The output that decides and errs most, in any kind of run. Null if none was compared.
const v1::OutputComparison* WorstOutput(const v1::Verification& verification);

// What was run on what, and how long it took.
std::vector<std::string> RunSentences(const v1::Verification& verification);

// Pointers to the first `count` entries, in ascending order of `key`.
template <typename Entry, typename Key>
std::vector<const Entry*> Lowest(const google::protobuf::RepeatedPtrField<Entry>& entries,
                                 size_t count, Key key) {
  std::vector<const Entry*> sorted(entries.pointer_begin(), entries.pointer_end());
  std::ranges::stable_sort(sorted, {}, [&](const Entry* entry) { return key(*entry); });
  sorted.resize(std::min(count, sorted.size()));
  return sorted;
}

}  // namespace onnxmill::cli
