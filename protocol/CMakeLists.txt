# The rules on messages that every program applies alike. No gRPC.
onnxmill_library(messages
  SOURCES access.cc chain_parser.cc chain_validation.cc chunks.cc failed_report.cc
          message_parts.cc output_settings.cc start.cc variants.cc verification.cc
  USES onnxmill::files onnxmill::proto Crc32c::crc32c simdutf::simdutf)

onnxmill_library(rpc SOURCES certificates.cc USES onnxmill::messages onnxmill::stub OpenSSL::Crypto)
