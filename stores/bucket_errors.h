// What the refusals of S3's protocol mean to a user.

#pragma once

#include <string>

#include "stores/account.h"

namespace onnxmill::stores {

// These are empty if the answer has none.
std::string ErrorCodeIn(const Response& response);
std::string RegionIn(const Response& response);

absl::Status WasWrittenMeanwhile(const std::string& url);
absl::Status ExplainRefusal(const Response& response, const std::string& url, Account& account);

}  // namespace onnxmill::stores
