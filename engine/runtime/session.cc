#include "engine/runtime/session.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <ranges>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "base/parallel.h"
#include "base/text.h"
#include "engine/onnx/exceptions.h"
#include "engine/operators/signatures.h"
#include "engine/runtime/api.h"
#include "re2/re2.h"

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

absl::Status Flatten(Ort::Value value, NamedValue& output) {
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

absl::StatusOr<Ort::Value> ToRuntime(const NamedValue& value, ONNXType kind) {
  std::vector<Ort::Value> parts;
  for (const Tensor& part : value.parts) {
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(nullptr), ToRuntime(part));
  }
  if (kind == ONNX_TYPE_SEQUENCE) return Ort::Value::CreateSequence(parts);
  if (kind == ONNX_TYPE_MAP) return Ort::Value::CreateMap(parts.at(0), parts.at(1));
  return std::move(parts.front());
}

// Those that are fed, and then the initializers.
absl::StatusOr<std::vector<Ort::Value>> ReadWeights(const SessionSettings& settings) {
  constexpr size_t kAlignment = 64;
  std::vector<const Tensor*> weights;
  std::vector<size_t> offsets = {0};
  for (const auto* list : {&settings.fed_weights, &settings.initializers}) {
    for (const NamedValue& weight : *list) {
      weights.push_back(&weight.parts.front());
      offsets.push_back((offsets.back() + weights.back()->byte_size() + kAlignment - 1) /
                        kAlignment * kAlignment);
    }
  }
  std::vector<Ort::Value> values;
  if (settings.memory == nullptr) return values;
  const std::span<char> block =
      settings.has_weights ? settings.memory->block() : settings.memory->Resize(offsets.back());
  ABSL_RETURN_IF_ERROR(ParallelFor(
      settings.reading_threads, settings.has_weights ? 0 : weights.size(), [&](size_t i) {
        return weights[i]->payload()->Read(0, block.subspan(offsets[i], weights[i]->byte_size()));
      }));
  const auto cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  for (size_t i = 0; const Tensor* weight : weights) {
    values.push_back(Ort::Value::CreateTensor(
        cpu, &block[offsets[i++]], weight->byte_size(), weight->dims().data(), weight->rank(),
        static_cast<ONNXTensorElementDataType>(weight->type())));
  }
  return values;
}

std::vector<std::string> NamesOf(std::span<const NamedValue> values) {
  std::vector<std::string> names;
  for (const NamedValue& value : values) names.push_back(value.name);
  return names;
}

Ort::SessionOptions OptionsFor(const SessionSettings& settings, size_t model_bytes) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(settings.threads)
      .SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL)
      // A second run would take one more block for all the activations.
      .DisableMemPattern()
      .AddConfigEntry("session.load_model_format", "ONNX");
  if (!settings.profile_prefix.empty()) options.EnableProfiling(settings.profile_prefix.c_str());
  if (settings.exact_sums) options.AddConfigEntry("session.disable_quant_qdq", "1");
  // An arena grows by doubling, and keeps the memory of every value until the last result is
  // dropped.
  if (!settings.is_timed) options.DisableCpuMemArena();
  if (settings.optimize) return options;
  options
      .SetGraphOptimizationLevel(ORT_DISABLE_ALL)
      // Packed weights are a second copy, and sum in another order than the rest.
      .AddConfigEntry("session.disable_prepacking", "1")
      // Other workers need the cores.
      .AddConfigEntry("session.intra_op.allow_spinning", "0");
  if (model_bytes > kLargeGraphBytes && !settings.runs_often) {
    // The nodes still run one by one, but ONNX Runtime skips its search for buffers to reuse,
    // which is quadratic in values of unknown shape. The caller then spins while another thread
    // works.
    options.SetExecutionMode(ORT_PARALLEL)
        .SetInterOpNumThreads(2)
        .AddConfigEntry("session.inter_op.allow_spinning", "0");
  }
  return options;
}

template <typename Call>
auto CallRuntime(Call call) -> decltype(call()) {
  decltype(call()) result;
  if (const auto thrown = ThrownBy([&] { result = call(); })) {
    return Error(Reason::kCannotConvert, WithoutSourcePlaces(*thrown));
  }
  return result;
}

struct ProbeKernel {
  const Observer& observer;
  size_t id;

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const Ort::ConstValue input = context.GetInput(0);
    const auto info = input.GetTensorTypeAndShapeInfo();
    const std::vector<int64_t> dims = info.GetShape();
    const std::span<float> values(context.GetOutput(0, dims).GetTensorMutableData<float>(),
                                  info.GetElementCount());
    if (values.empty()) return;
    std::copy_n(input.GetTensorData<float>(), values.size(), values.begin());
    observer({id, dims, values});
  }
};

struct ProbeOperator : Ort::CustomOpBase<ProbeOperator, ProbeKernel> {
  void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* info) const {
    return new ProbeKernel(observer, Ort::ConstKernelInfo(info).GetAttribute<int64_t>("id"));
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

  Observer observer;
};

}  // namespace

// In this order, the session goes before what it uses.
struct RuntimeSession::State {
  ProbeOperator probe_operator;
  Ort::CustomOpDomain domain{kProbeDomain};
  std::vector<std::string> weight_names;
  std::vector<Ort::Value> weights;
  absl::flat_hash_map<std::string, ONNXType> input_kinds;
  Ort::Session session{nullptr};

  // Binds the inputs, and calls `use` with a function that runs the model on them.
  template <typename Use>
  auto WithInputs(std::span<const NamedValue> inputs, Use use) {
    using Result = decltype(use(std::function<std::vector<Ort::Value>()>()));
    return CallRuntime([&]() -> Result {
      std::vector<const char*> names;
      std::vector<Ort::Value> owned;
      absl::flat_hash_set<std::string_view> given;
      for (const NamedValue& input : inputs) {
        const auto known = input_kinds.find(input.name);
        const ONNXType kind = known != input_kinds.end() ? known->second : ONNX_TYPE_UNKNOWN;
        if (input.parts.empty() && kind != ONNX_TYPE_SEQUENCE) continue;
        ABSL_ASSIGN_OR_RETURN(owned.emplace_back(nullptr), ToRuntime(input, kind));
        names.push_back(input.name.c_str());
        given.insert(input.name);
      }
      std::vector<const OrtValue*> values(owned.begin(), owned.end());
      for (size_t i = 0; i < weight_names.size(); ++i) {
        if (given.contains(weight_names[i])) continue;
        names.push_back(weight_names[i].c_str());
        values.push_back(weights[i]);
      }
      return use([&] { return Evaluate(names, values); });
    });
  }

  std::vector<Ort::Value> Evaluate(std::span<const char* const> names,
                                   std::span<const OrtValue* const> values) {
    const std::vector<std::string> wanted = session.GetOutputNames();
    if (wanted.empty()) return {};
    std::vector<const char*> wanted_names(wanted.size());
    std::ranges::transform(wanted, wanted_names.begin(), &std::string::c_str);
    std::vector<OrtValue*> outputs(wanted.size());
    Ort::ThrowOnError(Ort::GetApi().Run(session, nullptr, names.data(), values.data(), names.size(),
                                        wanted_names.data(), wanted.size(), outputs.data()));
    return {outputs.begin(), outputs.end()};
  }
};

RuntimeSession::RuntimeSession(std::unique_ptr<State> state) : state_(std::move(state)) {}
RuntimeSession::RuntimeSession(RuntimeSession&&) noexcept = default;
RuntimeSession& RuntimeSession::operator=(RuntimeSession&&) noexcept = default;
RuntimeSession::~RuntimeSession() = default;

absl::StatusOr<RuntimeSession> RuntimeSession::Load(std::string_view model,
                                                    SessionSettings settings) {
  return CallRuntime([&]() -> absl::StatusOr<RuntimeSession> {
    const Ort::Env& environment = Environment();
    Ort::SessionOptions options = OptionsFor(settings, model.size());
    auto state = std::make_unique<State>();
    if (settings.observer) {
      state->probe_operator.observer = std::move(settings.observer);
      state->domain.Add(&state->probe_operator);
      options.Add(state->domain);
    }
    ABSL_ASSIGN_OR_RETURN(state->weights, ReadWeights(settings));
    state->weight_names = NamesOf(settings.fed_weights);
    std::vector<Ort::Value> initializers;
    std::ranges::move(std::span(state->weights).subspan(settings.fed_weights.size()),
                      std::back_inserter(initializers));
    if (!initializers.empty()) {
      options.AddExternalInitializers(NamesOf(settings.initializers), initializers);
    }
    state->session = Ort::Session(environment, model.data(), model.size(), options);

    for (size_t i = 0; const std::string& name : state->session.GetInputNames()) {
      const Ort::TypeInfo type = state->session.GetInputTypeInfo(i++);
      state->input_kinds[name] =
          type.GetONNXType() == ONNX_TYPE_OPTIONAL
              ? type.GetOptionalTypeInfo().GetOptionalElementType().GetONNXType()
              : type.GetONNXType();
    }

    return RuntimeSession(std::move(state));
  });
}

absl::StatusOr<std::vector<NamedValue>> RuntimeSession::Run(
    std::span<const NamedValue> inputs) const {
  return state_->WithInputs(
      inputs, [&](const auto& run) -> absl::StatusOr<std::vector<NamedValue>> {
        std::vector<Ort::Value> values = run();
        std::vector<NamedValue> outputs;
        for (size_t i = 0; const std::string& name : state_->session.GetOutputNames()) {
          ABSL_RETURN_IF_ERROR(Flatten(std::move(values[i++]), outputs.emplace_back(name)));
        }
        return outputs;
      });
}

absl::StatusOr<std::vector<std::string>> RuntimeSession::TakeKernels() const {
  return CallRuntime([&]() -> absl::StatusOr<std::vector<std::string>> {
    const std::string path =
        state_->session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions()).get();
    // Each event is a line. They are not JSON, since the names in them are not escaped.
    static const LazyRE2 kEvent = {R"re("name" *:"(.*)_kernel_time".*"op_name" *: *"(\w+)")re",
                                   RE2::Latin1};
    std::map<std::string, std::string> by_node;
    std::ifstream profile(path);
    for (std::string line, node, op_type; std::getline(profile, line);) {
      if (RE2::PartialMatch(line, *kEvent, &node, &op_type)) by_node[node] = op_type;
    }
    std::filesystem::remove(path);
    const auto op_types = std::views::values(by_node);
    return std::vector(op_types.begin(), op_types.end());
  });
}

absl::Status RuntimeSession::Repeat(std::span<const NamedValue> inputs,
                                    const Repeater& repeater) const {
  return state_->WithInputs(inputs, [&](const auto& run) {
    repeater([&] { run(); });
    return absl::OkStatus();
  });
}

void StartRuntime() { Environment(); }

bool RuntimeKnowsOpset(int64_t opset) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(opset);
  onnx::ValueInfoProto& value = *model.mutable_graph()->add_input();
  value.set_name("x");
  value.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  *model.mutable_graph()->add_output() = value;
  return RuntimeSession::Load(model.SerializeAsString()).ok();
}

std::string WithoutSourcePlaces(std::string_view message) {
  // A file and a line, and then perhaps the signature of a function.
  static const LazyRE2 kPlace = {
      R"re([\w./+-]*\w\.(?:cc|cpp|h):\d+:? *(?:[^()]*\w::[^()]*)re"
      R"re((?:\((?:[^()]|\([^()]*\))*\)(?:::[^( ]*|>)?)+(?: const)?(?: \[with [^\]]*\])? *)?)re"};
  std::string text(message);
  RE2::GlobalReplace(&text, *kPlace, "");
  absl::StrReplaceAll({{"\n", " "}}, &text);
  absl::RemoveExtraAsciiWhitespace(&text);
  return text;
}

}  // namespace onnxmill
