// A fixture for tests that run models, to verify or to calibrate.

#pragma once

#include <string>
#include <vector>

#include "protocol/failed_report.h"  // IWYU pragma: export
#include "tests/support/jobs.h"      // IWYU pragma: export
#include "worker/verification.h"

namespace onnxmill {

MATCHER_P2(HasVerdict, verdict, text, "") {
  *result_listener << arg.DebugString();
  return arg.verdict() == verdict && arg.reason().find(text) != std::string::npos;
}

inline auto Passes() { return HasVerdict(v1::VERDICT_PASSED, ""); }

// As numpy.save writes it.
inline std::string Npy(std::string_view type, std::string_view shape, std::string_view bytes,
                       bool fortran = false) {
  const std::string header =
      absl::StrCat("{'descr': '", type, "', 'fortran_order': ", fortran ? "True" : "False",
                   ", 'shape': (", shape, "), }\n");
  return absl::StrCat(std::string("\x93NUMPY\x01\0", 8),
                      std::string{static_cast<char>(header.size()), 0}, header, bytes);
}

class VerifierTest : public JobTest {
 protected:
  absl::StatusOr<v1::Verification> Compare(const onnx::ModelProto& first,
                                           const onnx::ModelProto& second) {
    worker::v1::Job job = more_;
    *job.mutable_inputs() =
        AsInputFiles(Must(FindModelFiles(sandbox_.Write("first", first.SerializeAsString()))));
    *job.mutable_other() =
        AsInputFiles(Must(FindModelFiles(sandbox_.Write("second", second.SerializeAsString()))));
    job.set_output_folder(sandbox_.path().native());
    ABSL_ASSIGN_OR_RETURN(const worker::v1::JobResult result,
                          CompareModels(job, [](const v1::Progress&) {}));
    return result.report().verification();
  }

  v1::Verification CompareText(std::string_view first, std::string_view second) {
    return Must(Compare(ParseModel(first), ParseModel(second)));
  }

  absl::StatusOr<v1::Report> ConvertVerified(std::string_view chain,
                                             const onnx::ModelProto& model) {
    more_.mutable_start()->mutable_verify();
    return Convert(model, {.chain = chain, .more = more_});
  }

  void AddSample(const std::string& name, std::string_view bytes) {
    worker::v1::InputFile& file = *more_.add_samples();
    file.set_name(name);
    file.set_path(sandbox_.Write(name, bytes).native());
  }

  // One set for each of `count` rows of noise, for the input "x".
  void AddNoise(int count, const std::vector<int64_t>& dims) {
    for (int i = 0; i < count; ++i) {
      AddSample(absl::StrCat("s", i, "/input_0.pb"),
                NoiseTensor("", dims, 100 + i).SerializeAsString());
    }
  }

  v1::Tolerance& limits() { return *more_.mutable_start()->mutable_verify()->mutable_tolerance(); }

  worker::v1::Job more_;
};

}  // namespace onnxmill
