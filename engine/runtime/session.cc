#include "engine/runtime/session.h"

#include <algorithm>
#include <cstring>
#include <exception>
#include <new>
#include <utility>

#include "absl/base/no_destructor.h"
#include "base/text.h"
#include "engine/onnx/exceptions.h"
#include "engine/operators/signatures.h"
#include "onnxruntime/core/session/onnxruntime_cxx_api.h"

namespace onnxmill {
namespace {

// Of a few hundred nodes.
constexpr size_t kLargeGraphBytes = 100'000;

// ONNX Runtime allows one for each process.
const Ort::Env& Environment() {
  static const absl::NoDestructor<Ort::Env> kEnvironment([] {
    const auto drop = [](void*, OrtLoggingLevel, const char*, const char*, const char*,
                         const char*) {};
    Ort::Env environment(ORT_LOGGING_LEVEL_FATAL, "onnxmill", drop, nullptr);
    environment.DisableTelemetryEvents();
    return environment;
  }());
  return *kEnvironment;
}

// A result, in the memory that ONNX Runtime made it in.
class RuntimePayload final : public Payload {
 public:
  RuntimePayload(Ort::Value value, uint64_t size) : Payload(size), value_(std::move(value)) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    if (!out.empty()) {
      std::memcpy(out.data(), static_cast<const char*>(value_.GetTensorRawData()) + offset,
                  out.size());
    }
    return absl::OkStatus();
  }

 private:
  Ort::Value value_;
};

absl::StatusOr<Ort::Value> ToRuntime(const Tensor& tensor) {
  Ort::Value value = Ort::Value::CreateTensor(
      Ort::AllocatorWithDefaultOptions(), tensor.dims().data(), tensor.rank(),
      static_cast<ONNXTensorElementDataType>(tensor.type()));
  for (size_t i = 0; const std::string& text : tensor.header().string_data()) {
    text.copy(value.GetResizedStringTensorElementBuffer(i++, text.size()), text.size());
  }
  if (tensor.byte_size() > 0) {
    ABSL_RETURN_IF_ERROR(tensor.payload()->Read(
        0, {static_cast<char*>(value.GetTensorMutableRawData()), tensor.byte_size()}));
  }
  return value;
}

absl::StatusOr<Tensor> FromRuntime(Ort::Value value, std::string_view name) {
  const std::optional<DataType> type =
      value != nullptr && value.HasValue() && value.IsTensor()
          ? ToDataType(value.GetTensorTypeAndShapeInfo().GetElementType())
          : std::nullopt;
  if (!type) return Error(Reason::kCannotConvert, "the output ", Quote(name), " is not a tensor.");
  const auto info = value.GetTensorTypeAndShapeInfo();
  if (*type != DataType::kString) {
    const uint64_t size = RawSize(*type, info.GetElementCount());
    return Tensor(*type, info.GetShape(), std::make_shared<RuntimePayload>(std::move(value), size));
  }
  onnx::TensorProto header = Tensor(*type, info.GetShape(), nullptr).header();
  for (size_t i = 0; i < info.GetElementCount(); ++i) {
    header.add_string_data(value.GetStringTensorElement(i));
  }
  return Tensor(std::move(header), MemoryPayload(""));
}

absl::Status Flatten(Ort::Value value, RuntimeOutput& output) {
  if (value == nullptr || !value.HasValue()) return absl::OkStatus();
  if (value.IsTensor() || value.IsSparseTensor()) {
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, FromRuntime(std::move(value), output.name));
    output.parts.push_back(std::move(tensor));
    return absl::OkStatus();
  }
  for (int i = 0; std::cmp_less(i, value.GetCount()); ++i) {
    ABSL_RETURN_IF_ERROR(Flatten(value.GetValue(i, Ort::AllocatorWithDefaultOptions()), output));
  }
  return absl::OkStatus();
}

// Every output, in the order of `names`.
absl::StatusOr<std::vector<Ort::Value>> Evaluate(Ort::Session& session,
                                                 std::span<const NamedTensor> inputs,
                                                 const std::vector<std::string>& names) {
  std::vector<const char*> input_names;
  std::vector<Ort::Value> input_values;
  for (const NamedTensor& input : inputs) {
    input_names.push_back(input.name.c_str());
    ABSL_ASSIGN_OR_RETURN(input_values.emplace_back(nullptr), ToRuntime(input.tensor));
  }
  std::vector<const char*> output_names;
  output_names.reserve(names.size());
  for (const std::string& name : names) output_names.push_back(name.c_str());
  return session.Run(Ort::RunOptions(), input_names.data(), input_values.data(), inputs.size(),
                     output_names.data(), output_names.size());
}

struct ProbeKernel {
  const Probe& probe;
  size_t id;

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const Ort::ConstValue input = context.GetInput(0);
    const auto info = input.GetTensorTypeAndShapeInfo();
    const std::span<float> values(
        context.GetOutput(0, info.GetShape()).GetTensorMutableData<float>(),
        info.GetElementCount());
    if (values.empty()) return;
    std::copy_n(input.GetTensorData<float>(), values.size(), values.begin());
    probe(id, values);
  }
};

struct ProbeOperator : Ort::CustomOpBase<ProbeOperator, ProbeKernel> {
  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* info) const {
    return new ProbeKernel(probe, Ort::ConstKernelInfo(info).GetAttribute<int64_t>("id"));
  }
  static const char* GetName() { return kProbeOperator; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static ONNXTensorElementDataType GetInputType(size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }
  static ONNXTensorElementDataType GetOutputType(size_t /*index*/) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  }

  Probe probe;
};

}  // namespace

// In this order, the session goes before the operator that it uses.
struct RuntimeSession::State {
  ProbeOperator probe_operator;
  Ort::CustomOpDomain domain{kProbeDomain};
  Ort::Session session{nullptr};
};

RuntimeSession::RuntimeSession(std::unique_ptr<State> state) : state_(std::move(state)) {}
RuntimeSession::RuntimeSession(RuntimeSession&&) noexcept = default;
RuntimeSession& RuntimeSession::operator=(RuntimeSession&&) noexcept = default;
RuntimeSession::~RuntimeSession() = default;

absl::StatusOr<RuntimeSession> RuntimeSession::Load(std::string_view model, int threads,
                                                    Probe probe) {
  return Catching([&]() -> absl::StatusOr<RuntimeSession> {
    const Ort::Env& environment = Environment();
    Ort::SessionOptions options;
    // An arena would keep the memory of every value until the last result is dropped.
    options.SetIntraOpNumThreads(threads)
        .SetGraphOptimizationLevel(ORT_DISABLE_ALL)
        .SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL)
        .DisableCpuMemArena()
        .DisableMemPattern()
        // Packed weights are a second copy, and sum in another order than the rest.
        .AddConfigEntry("session.disable_prepacking", "1")
        // Other workers need the cores.
        .AddConfigEntry("session.intra_op.allow_spinning", "0")
        .AddConfigEntry("session.load_model_format", "ONNX");
    if (model.size() > kLargeGraphBytes) {
      // The nodes still run one by one, but ONNX Runtime skips its search for buffers to reuse,
      // which is quadratic in values of unknown shape.
      options.SetExecutionMode(ORT_PARALLEL)
          .SetInterOpNumThreads(2)
          .AddConfigEntry("session.inter_op.allow_spinning", "0");
    }
    auto state = std::make_unique<State>();
    if (probe) {
      state->probe_operator.probe = std::move(probe);
      state->domain.Add(&state->probe_operator);
      options.Add(state->domain);
    }
    state->session = Ort::Session(environment, model.data(), model.size(), options);
    return RuntimeSession(std::move(state));
  });
}

absl::StatusOr<std::vector<RuntimeOutput>> RuntimeSession::Run(
    std::span<const NamedTensor> inputs) const {
  return Catching([&]() -> absl::StatusOr<std::vector<RuntimeOutput>> {
    const std::vector<std::string> names = state_->session.GetOutputNames();
    ABSL_ASSIGN_OR_RETURN(std::vector<Ort::Value> values, Evaluate(state_->session, inputs, names));
    std::vector<RuntimeOutput> outputs;
    for (size_t i = 0; i < names.size(); ++i) {
      ABSL_RETURN_IF_ERROR(Flatten(std::move(values[i]), outputs.emplace_back(names[i])));
    }
    return outputs;
  });
}

}  // namespace onnxmill
