#include "stores/buckets.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "aws/crt/UUID.h"
#include "base/text.h"
#include "stores/bucket_errors.h"
#include "stores/crt.h"
#include "stores/tries.h"

namespace onnxmill::stores {
namespace {

constexpr const char* kMarkHeader = "x-amz-meta-onnxmill-write";

std::string Unquoted(std::string_view etag) {
  return std::string(absl::StripSuffix(absl::StripPrefix(etag, "\""), "\""));
}
std::string InQuotes(std::string_view etag) { return absl::StrCat("\"", etag, "\""); }

std::string QueryFor(const UploadId& upload) { return "uploadId=" + EncodeValue(upload.id); }
std::string QueryFor(const UploadId& upload, size_t part) {
  return absl::StrCat("partNumber=", part, "&", QueryFor(upload));
}

}  // namespace

std::string NewMark() {
  Bootstrap();
  return std::string(Aws::Crt::UUID().ToString());
}

absl::StatusOr<Response> Buckets::Ask(const Call& call) {
  const StorePath path = SplitUrl(call.url);
  if (path.top.empty()) return Error(Reason::kBadUsage, Quote(call.url), " names no bucket.");
  const std::string_view key = call.query.starts_with("list-type") ? "" : path.rest;
  const bool is_final = call.is_final || is_committing_;
  for (Tries tries(http_.settings(), {.is_final = is_final}, call.url);;) {
    Request request = account_.RequestFor(call.method, path.top, key, call.query);
    request.headers = call.headers;
    request.body = call.body;
    request.is_final = is_final;
    ABSL_ASSIGN_OR_RETURN(Response response, http_.Try(request));
    if (call.query.empty() && call.method == "GET" && response.is_success()) return response;
    // What takes long is answered with 200 first, and may then fail.
    const std::string code = ErrorCodeIn(response);
    if ((response.is_success() && !code.empty()) || code == "RequestTimeout") {
      const bool may_pass =
          code == "InternalError" || code == "SlowDown" || code == "RequestTimeout";
      response.status = may_pass ? 500 : 400;
    }
    const bool is_misdirected = response.status == 301 || response.status == 400;
    if (is_misdirected && account_.LearnRegion(path.top, RegionIn(response))) continue;
    if (!MayPass(response)) return response;
    ABSL_RETURN_IF_ERROR(tries.WaitAfter(response));
  }
}

absl::StatusOr<XmlAnswer> Buckets::AskFor(const Call& call, std::string_view root) {
  ABSL_ASSIGN_OR_RETURN(const Response response, Ask(call));
  if (!response.is_success()) return Refusal(response, call.url);
  if (root.empty()) return XmlAnswer{.fields = {{"ETag", response.header("etag")}}};
  std::optional<XmlAnswer> answer = ParseXml(response.body);
  if (!answer || answer->root != root) return MakesNoSense(call.url);
  return *std::move(answer);
}

absl::Status Buckets::Refusal(const Response& response, const std::string& url) {
  return ExplainRefusal(response, url, account_);
}

// A refused HEAD has no body, so a GET is asked for the reason.
absl::StatusOr<Response> Buckets::Head(const std::string& url, bool is_final) {
  ABSL_ASSIGN_OR_RETURN(Response response,
                        Ask({.method = "HEAD", .url = url, .is_final = is_final}));
  if (response.is_success() || response.status == 404) return response;
  ABSL_ASSIGN_OR_RETURN(const Response reason, Ask({.method = "GET",
                                                    .url = url,
                                                    .headers = {{"Range", "bytes=0-0"}},
                                                    .is_final = is_final}));
  return Refusal(reason.is_success() ? response : reason, url);
}

absl::StatusOr<FileStamp> Buckets::Look(const std::string& url) {
  if (SplitUrl(url).rest.empty()) {
    return Error(Reason::kBadPath, Quote(url), " is a bucket, and no file.");
  }
  ABSL_ASSIGN_OR_RETURN(const Response response, Head(url, /*is_final=*/false));
  if (!response.is_success()) return Refusal(response, url);
  FileStamp stamp = {.url = url, .version = VersionIn(response)};
  if (!absl::SimpleAtoi(response.header("content-length"), &stamp.size)) return MakesNoSense(url);
  return stamp;
}

absl::StatusOr<std::string> Buckets::ETagOf(const std::string& url) {
  ABSL_ASSIGN_OR_RETURN(const Response response, Head(url, /*is_final=*/true));
  return response.is_success() ? VersionIn(response) : "";
}

absl::StatusOr<std::vector<FileStamp>> Buckets::List(const std::string& prefix, bool is_deep) {
  const StorePath path = SplitUrl(prefix);
  const std::string first =
      absl::StrCat("list-type=2&prefix=", EncodeValue(path.rest), is_deep ? "" : "&delimiter=%2F");
  std::vector<FileStamp> files;
  Call call = {.method = "GET", .url = prefix, .query = first};
  for (size_t pages = 0; std::max(pages, files.size()) <= kMostListedFiles; ++pages) {
    ABSL_ASSIGN_OR_RETURN(XmlAnswer page, AskFor(call, "ListBucketResult"));
    for (XmlAnswer::Fields& it : page.contents) {
      FileStamp& file = files.emplace_back(
          FileStamp{.url = absl::StrCat(path.scheme, "://", path.top, "/", it["Key"]),
                    .version = Unquoted(it["ETag"])});
      if (!absl::SimpleAtoi(it["Size"], &file.size)) return MakesNoSense(prefix);
    }
    if (page.fields["IsTruncated"] != "true") return files;
    const std::string& token = page.fields["NextContinuationToken"];
    if (token.empty()) return MakesNoSense(prefix);
    call.query = absl::StrCat(first, "&continuation-token=", EncodeValue(token));
  }
  return HasTooManyFiles(prefix);
}

absl::StatusOr<Request> Buckets::RequestFor(const FileStamp& file) {
  const StorePath path = SplitUrl(file.url);
  Request request = account_.RequestFor("GET", path.top, path.rest, "");
  request.is_final = is_committing_;
  if (!file.version.empty()) request.headers.emplace_back("If-Match", InQuotes(file.version));
  return request;
}

std::string Buckets::VersionIn(const Response& response) const {
  return Unquoted(response.header("etag"));
}

absl::StatusOr<UploadId> Buckets::BeginUpload(const std::string& url) {
  if (!is_committing_) ABSL_RETURN_IF_ERROR(CheckGoesOn(http_.settings()));
  UploadId upload = {.url = url, .mark = NewMark()};
  // Cancelled on its way, it would leave an upload that nobody aborts.
  const Call call = {.method = "POST",
                     .url = url,
                     .query = "uploads=",
                     .headers = {{kMarkHeader, upload.mark}},
                     .is_final = true};
  ABSL_ASSIGN_OR_RETURN(XmlAnswer answer, AskFor(call, "InitiateMultipartUploadResult"));
  upload.id = answer.fields["UploadId"];
  if (upload.id.empty()) return MakesNoSense(url);
  return upload;
}

absl::StatusOr<std::string> Buckets::SendPart(const UploadId& upload, size_t number,
                                              std::string_view bytes) {
  ABSL_ASSIGN_OR_RETURN(
      XmlAnswer answer,
      AskFor({.method = "PUT", .url = upload.url, .query = QueryFor(upload, number), .body = bytes},
             ""));
  return Unquoted(answer.fields["ETag"]);
}

absl::StatusOr<std::string> Buckets::CopyPart(const UploadId& upload, size_t number,
                                              const FileStamp& source, ByteRange range) {
  const StorePath from = SplitUrl(source.url);
  const Call call = {
      .method = "PUT",
      .url = upload.url,
      .query = QueryFor(upload, number),
      .headers = {
          {"x-amz-copy-source", EncodePath(absl::StrCat("/", from.top, "/", from.rest))},
          {"x-amz-copy-source-if-match", InQuotes(source.version)},
          {"x-amz-copy-source-range", absl::StrCat("bytes=", range.offset, "-", range.end() - 1)}}};
  ABSL_ASSIGN_OR_RETURN(XmlAnswer answer, AskFor(call, "CopyPartResult"));
  return Unquoted(answer.fields["ETag"]);
}

// A try may have been carried out although its answer was lost. The next one is then refused, and
// the mark tells that the object is ours.
absl::StatusOr<std::string> Buckets::Write(Call call, const std::string& mark,
                                           const Condition& condition) {
  call.is_final = true;
  if (condition && !account_.is_google()) {
    call.headers.emplace_back(condition->empty() ? "If-None-Match" : "If-Match",
                              condition->empty() ? "*" : InQuotes(*condition));
  }
  absl::StatusOr<XmlAnswer> answer =
      AskFor(call, call.query.empty() ? "" : "CompleteMultipartUploadResult");
  if (answer.ok()) return Unquoted(answer->fields["ETag"]);
  const absl::StatusOr<Response> now = Head(call.url, /*is_final=*/true);
  if (now.ok() && now->header(kMarkHeader) == mark) return VersionIn(*now);
  const bool is_gone = now.ok() && !now->is_success() && condition && !condition->empty();
  return is_gone && HasReason(answer.status(), Reason::kBadPath) ? WasWrittenMeanwhile(call.url)
                                                                 : answer.status();
}

absl::StatusOr<std::string> Buckets::Complete(const UploadId& upload,
                                              std::span<const std::string> parts,
                                              const Condition& condition) {
  std::string body = "<CompleteMultipartUpload>";
  for (size_t number = 1; const std::string& etag : parts) {
    absl::StrAppend(&body, "<Part><PartNumber>", number++, "</PartNumber><ETag>",
                    InQuotes(absl::StrReplaceAll(etag, {{"&", "&amp;"}, {"<", "&lt;"}})),
                    "</ETag></Part>");
  }
  body += "</CompleteMultipartUpload>";
  return Write({.method = "POST",
                .url = upload.url,
                .query = QueryFor(upload),
                .headers = {{"Content-Type", "application/xml"}},
                .body = body},
               upload.mark, condition);
}

absl::Status Buckets::Abort(const UploadId& upload) {
  return AskFor(
             {.method = "DELETE", .url = upload.url, .query = QueryFor(upload), .is_final = true},
             "")
      .status();
}

absl::StatusOr<std::string> Buckets::PutMark(const std::string& url, const Condition& condition) {
  const std::string mark = NewMark();
  return Write({.method = "PUT", .url = url, .headers = {{kMarkHeader, mark}}, .body = mark}, mark,
               condition);
}

absl::Status Buckets::Delete(const std::string& url) {
  const absl::Status status =
      AskFor({.method = "DELETE", .url = url, .is_final = true}, "").status();
  return HasReason(status, Reason::kBadPath) ? absl::OkStatus() : status;
}

}  // namespace onnxmill::stores
