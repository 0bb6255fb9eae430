#include "stores/xml.h"

#include "aws/common/xml_parser.h"
#include "stores/crt.h"

namespace onnxmill::stores {
namespace {

int ReadXmlField(aws_xml_node* node, void* fields) {
  aws_byte_cursor body{};
  if (aws_xml_node_as_body(node, &body) != AWS_OP_SUCCESS) return AWS_OP_ERR;
  const auto unescape = [&](aws_byte_buf* it) {
    return aws_byte_buf_append_unescaped_xml(aws_default_allocator(), body, it);
  };
  static_cast<XmlAnswer::Fields*>(fields)->emplace(TextOf(aws_xml_node_get_name(node)),
                                                   Appended(unescape));
  return AWS_OP_SUCCESS;
}

int ReadXmlChild(aws_xml_node* node, void* result) {
  XmlAnswer& answer = *static_cast<XmlAnswer*>(result);
  if (TextOf(aws_xml_node_get_name(node)) != "Contents") return ReadXmlField(node, &answer.fields);
  return aws_xml_node_traverse(node, ReadXmlField, &answer.contents.emplace_back());
}

int ReadXmlRoot(aws_xml_node* node, void* result) {
  static_cast<XmlAnswer*>(result)->root = TextOf(aws_xml_node_get_name(node));
  return aws_xml_node_traverse(node, ReadXmlChild, result);
}

}  // namespace

std::optional<XmlAnswer> ParseXml(std::string_view text) {
  XmlAnswer answer;
  const aws_xml_parser_options options = {
      .doc = Cursor(text), .on_root_encountered = ReadXmlRoot, .user_data = &answer};
  if (aws_xml_parse(aws_default_allocator(), &options) != AWS_OP_SUCCESS) return std::nullopt;
  return answer;
}

}  // namespace onnxmill::stores
