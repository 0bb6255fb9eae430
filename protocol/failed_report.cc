#include "protocol/failed_report.h"

#include <string_view>

namespace onnxmill {
namespace {

constexpr std::string_view kReportPayload = "onnxmill/report";

}  // namespace

absl::Status WithReport(absl::Status error, const v1::Report& report) {
  error.SetPayload(kReportPayload, report.SerializeAsCord());
  return error;
}

std::optional<v1::Report> ReportOf(const absl::Status& error) {
  const std::optional<absl::Cord> bytes = error.GetPayload(kReportPayload);
  v1::Report report;
  if (!bytes || !report.ParseFromString(*bytes)) return std::nullopt;
  return report;
}

}  // namespace onnxmill
