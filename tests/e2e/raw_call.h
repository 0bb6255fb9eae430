// A Convert call made by hand, as a client in another language would make it.

#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "grpcpp/grpcpp.h"
#include "onnxmill/v1/service.grpc.pb.h"

namespace onnxmill {

// The list has empty data files of these names, then a model of `size` bytes.
v1::ConvertRequest StartMessage(uint64_t size, const std::vector<std::string>& data_names = {});
v1::ConvertRequest ChunkMessage(uint64_t offset, std::string_view data, uint32_t file = 0);

// One message each way, as bytes, for services whose stubs we do not have. Empty after an error.
std::string CallWithBytes(const std::string& address, const std::string& method,
                          const std::string& bytes);

// The call is cancelled if it is still open when this object goes.
class RawCall {
 public:
  explicit RawCall(const std::string& address);
  RawCall(const RawCall&) = delete;
  RawCall& operator=(const RawCall&) = delete;
  ~RawCall();

  bool Write(const v1::ConvertRequest& request) { return stream_->Write(request); }
  bool Read(v1::ConvertResponse& response) { return stream_->Read(&response); }
  // Whether the server accepts a model of this size.
  bool Start(uint64_t size);
  void Upload(std::string_view model);
  void CloseHalf();

  // Reads to the end, and returns the data of the chunks.
  absl::StatusOr<std::string> Finish();
  std::string Trailer(const char* name) const;

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ConvertRequest, v1::ConvertResponse>> stream_;
  bool closed_ = false;
  bool finished_ = false;
};

}  // namespace onnxmill
