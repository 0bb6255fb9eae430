#include "tests/passes/simplify/cases.h"

namespace onnxmill {
namespace {

TEST(FusePads, FusesZerosOnSpatialAxes) {
  ExpectAll("fuse_pads",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv(a, w) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,0,1,0,0,2,0}> {
                      a = Pad(x, p)  y = Conv <pads = [1,0,0,2], strides = [2,2]> (a, w) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv <auto_pad = "VALID"> (a, w) })",
                 "Conv"},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = AveragePool <kernel_shape = [3,3]> (a) })",
                 "AveragePool"},
                {AtOpset(18, R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[2] p = {1,2}, int64[1] axes = {-1}> {
                      a = Pad(x, p, , axes)  y = Conv(a, w) })"),
                 "Conv"},
                {AtOpset(10,
                         R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y) {
                      a = Pad <pads = [0,0,1,1,0,0,1,1]> (x)  y = Conv(a, w) })"),
                 "Conv"},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1},
                      float v = {-inf}> {
                      a = Pad(x, p, v)  y = MaxPool <kernel_shape = [3,3]> (a) })",
                 "MaxPool"},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      r = Relu(x)  a = Pad(r, p)  y = MaxPool <kernel_shape = [3,3]> (a) })",
                 "Relu MaxPool"},
            },
            {.tolerance = 1e-6});
}

TEST(FusePads, KeepsOtherPadding) {
  ExpectAll("fuse_pads",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad <mode = "reflect"> (x, p)  y = Conv(a, w) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,1,1,0,0,1,1}, float v = {1}> {
                      a = Pad(x, p, v)  y = Conv(a, w) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {1,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv(a, w) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,-1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv(a, w) })",
                 kStays},
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y)
                      <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv <auto_pad = "SAME_UPPER"> (a, w) })",
                 kStays},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = MaxPool <kernel_shape = [3,3]> (a) })",
                 kStays},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)
                      y = AveragePool <kernel_shape = [3,3], pads = [1,1,1,1]> (a) })",
                 kStays},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)
                      y = AveragePool <kernel_shape = [3,3], ceil_mode = 1, strides = [3,3]> (a) })",
                 kStays},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y) <int64[8] p = {0,0,3,0,0,0,0,0}> {
                      a = Pad(x, p)  y = AveragePool <kernel_shape = [3,3]> (a) })",
                 kStays},
                {R"(g (float[n,4,5,5] x) => (float[?,?,?,?] y, int64[?,?,?,?] i)
                      <int64[8] p = {0,0,1,1,0,0,1,1}, float v = {-inf}> {
                      a = Pad(x, p, v)  y, i = MaxPool <kernel_shape = [3,3]> (a) })",
                 kStays},
                {R"(g (float[1,1,0] x, float[1,1,1] w) => (float[?,?,?] y)
                      <int64[6] p = {0,0,1,0,0,1}> {
                      a = Pad(x, p)  y = Conv(a, w) })",
                 kStays},
            },
            {.tolerance = 1e-6});
}

TEST(FusePads, KeepsThePadForItsOtherReader) {
  ExpectAll("fuse_pads",
            {
                {R"(g (float[n,4,5,5] x, float[4,4,3,3] w) => (float[?,?,?,?] y, float[?,?,?,?] a)
                      <int64[8] p = {0,0,1,1,0,0,1,1}> {
                      a = Pad(x, p)  y = Conv(a, w) })",
                 "Pad Conv"},
            },
            {.tolerance = 1e-6});
}

}  // namespace
}  // namespace onnxmill
