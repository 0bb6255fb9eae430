#include "tests/support/pass_harness.h"
#include "tests/support/random_graph.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Sets a doc string, and metadata, on every message that can have them.
void Annotate(google::protobuf::Message& message) {
  const auto& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) Annotate(*reflection.MutableMessage(&message, field));
    for (int i = 0; field->is_repeated() && i < reflection.FieldSize(message, field); ++i) {
      Annotate(*reflection.MutableRepeatedMessage(&message, field, i));
    }
  }
  if (const auto* doc = message.GetDescriptor()->FindFieldByName("doc_string")) {
    reflection.SetString(&message, doc, "DOC");
  }
  if (const auto* metadata = message.GetDescriptor()->FindFieldByName("metadata_props")) {
    static_cast<onnx::StringStringEntryProto*>(reflection.AddMessage(&message, metadata))
        ->set_key("META");
  }
}

TEST(StripDocStrings, RemovesThemEverywhereAndMetadataOnRequest) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    onnx::ModelProto model = RandomGraph(seed);
    Annotate(model);
    EXPECT_THAT(RunPass("strip_doc_strings", model).model.SerializeAsString(),
                AllOf(Not(HasSubstr("DOC")), HasSubstr("META")));
    PassRun run = RunPass("strip_doc_strings(metadata)", model);
    EXPECT_EQ(run.model.metadata_props_size(), 1);
    run.model.clear_metadata_props();
    EXPECT_THAT(run.model.SerializeAsString(), Not(HasSubstr("META")));
  }
}

}  // namespace
}  // namespace onnxmill
