#include "protocol/input_files.h"

namespace onnxmill {

google::protobuf::RepeatedPtrField<worker::v1::InputFile> AsInputFiles(
    std::span<const ModelFile> files) {
  google::protobuf::RepeatedPtrField<worker::v1::InputFile> list;
  for (const ModelFile& file : files) {
    worker::v1::InputFile& entry = *list.Add();
    entry.set_name(file.name);
    entry.set_path(file.path.native());
  }
  return list;
}

}  // namespace onnxmill
