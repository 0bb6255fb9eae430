#include "client/cli/inspect_command.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/columns.h"
#include "client/cli/piping.h"
#include "client/cli/terminal.h"
#include "client/cli/verify_command.h"

namespace onnxmill::cli {
namespace {

// Nothing for no rows. Long lists are cut: --json has all of them.
std::string Section(std::string_view title, Rows rows, size_t shown = 40) {
  if (rows.empty()) return "";
  const size_t hidden = rows.size() - std::min(rows.size(), shown);
  rows.resize(rows.size() - hidden);
  for (std::vector<std::string>& row : rows) {
    for (std::string& cell : row) cell = Shorten(Printable(cell), row.size() > 1 ? 100 : 600);
  }
  return absl::StrCat("\n", title, "\n", FormatTable(rows, 2),
                      hidden > 0 ? absl::StrCat("  and ", hidden, " more\n") : "");
}

// Largest first, then by name.
Rows ByAmount(const google::protobuf::Map<std::string, uint64_t>& amounts,
              std::string (*format)(uint64_t)) {
  std::vector<std::pair<std::string, uint64_t>> sorted(amounts.begin(), amounts.end());
  std::ranges::sort(sorted, [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  Rows rows;
  for (const auto& [name, amount] : sorted) rows.push_back({name, format(amount)});
  return rows;
}

// Real inputs first: an IR 3 model lists all its weights.
Rows Ports(const google::protobuf::RepeatedPtrField<v1::Port>& ports) {
  Rows rows;
  for (const v1::Port& port : ports) {
    rows.push_back({port.name(), port.type(), port.has_default() ? "initializer" : ""});
  }
  std::ranges::stable_partition(rows, [](const auto& row) { return row.back().empty(); });
  return rows;
}

// "25.6 million".
std::string Rounded(uint64_t count) {
  for (const auto& [unit, word] :
       {std::pair(1e12, "trillion"), std::pair(1e9, "billion"), std::pair(1e6, "million")}) {
    const double scaled = static_cast<double>(count) / unit;
    if (scaled >= 0.9995) return absl::StrFormat("%.3g %s", scaled, word);
  }
  return absl::StrCat(count);
}

std::string MultiplyAdds(const v1::Inspection& model) {
  const std::map dims(model.multiply_add_dims().begin(), model.multiply_add_dims().end());
  std::string text = Rounded(model.multiply_adds());
  if (!dims.empty()) {
    absl::StrAppend(&text, " with ", absl::StrJoin(dims, ", ", absl::PairFormatter("=")));
  }
  if (model.uncounted_layers() == 0) return text;
  return absl::StrCat(text, ", and ", Plural(model.uncounted_layers(), "layer"), " not counted");
}

std::string Format(const v1::Inspection& model) {
  if (!model.models().empty()) {
    return absl::StrJoin(model.models(), "\n", [](std::string* text, const v1::Inspection& it) {
      absl::StrAppend(text, Heading(it.model()), Format(it));
    });
  }
  const std::map opsets(model.opsets().begin(), model.opsets().end());
  const Rows facts = {
      {"size", FormatSize(model.bytes())},
      {"IR version", absl::StrCat(model.ir_version())},
      {"opsets", absl::StrJoin(opsets, ", ", absl::PairFormatter(" "))},
      {"producer", model.producer().empty() ? "not named" : model.producer()},
      {"nodes", absl::StrCat(model.nodes())},
      {"parameters", Rounded(model.parameters())},
      {"multiply-adds", MultiplyAdds(model)},
      {"functions", absl::StrCat(model.functions())},
      {"external data",
       model.has_external_data() ? Plural(model.data_files_size(), "file") : "none"},
      {"full check", model.valid() ? "passes" : "FAILS"}};
  Rows metadata;
  for (const auto& [key, value] : std::map(model.metadata().begin(), model.metadata().end())) {
    metadata.push_back({key, value});
  }
  Rows largest;
  for (const v1::StoredTensor& tensor : model.largest_tensors()) {
    largest.push_back({tensor.name(), tensor.type(), FormatSize(tensor.bytes())});
  }
  Rows files;
  for (const v1::DataFile& file : model.data_files()) {
    files.push_back({file.location(), Plural(file.tensors(), "tensor"),
                     FormatSize(file.needed_bytes()),
                     file.complete() ? ""
                     : file.found()  ? "TOO SHORT"
                                     : "MISSING"});
  }
  std::ranges::stable_partition(files, [](const auto& row) { return !row.back().empty(); });
  Rows faults;
  for (const std::string& fault : model.faults()) faults.push_back({fault});

  return Section("Model", facts).substr(1) + Section("Metadata", metadata) +
         Section("Inputs", Ports(model.inputs())) + Section("Outputs", Ports(model.outputs())) +
         Section("Operators",
                 ByAmount(model.operators(), [](uint64_t count) { return absl::StrCat(count); }),
                 100) +
         Section("Tensors by type", ByAmount(model.tensor_bytes(), FormatSize)) +
         Section("Largest tensors", largest) + Section("Data files", files, 10) +
         Section("Faults", faults, 10);
}

}  // namespace

absl::Status RunInspect(const InspectFlags& flags, const std::stop_token& stop) {
  Piping piping(stop);
  client::Examination examination = {.stop = stop, .only = flags.only};
  ABSL_ASSIGN_OR_RETURN(examination.trials, ToTrials({.dims = flags.dims}));
  ABSL_ASSIGN_OR_RETURN(const Connection connection, Connect(flags.connection));
  ABSL_ASSIGN_OR_RETURN(examination.model, piping.Input(flags.input));
  ABSL_ASSIGN_OR_RETURN(const v1::Inspection inspection, connection->Inspect(examination));
  ABSL_ASSIGN_OR_RETURN(const std::string text,
                        flags.json ? ToJson(inspection) : Format(inspection));
  return Print(text);
}

}  // namespace onnxmill::cli
