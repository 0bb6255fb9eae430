// What a job came to, in plain words and rows, for the terminal and for the web page.

#pragma once

#include <string>
#include <vector>

#include "client/cli/columns.h"
#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// The verdict, as one sentence.
std::string Headline(const v1::Report& report);

// Size, nodes and time, before and after.
Rows OutcomeRows(const v1::Report& report);

// How near the outputs are, what the samples prove of new data, and which forms the layers got.
std::vector<std::string> OutcomeSentences(const v1::Report& report);

// A candidate's estimated time, as a share of the original's.
double TimeShare(const v1::Report& report, const v1::TradePoint& point);

// The candidates of these indices, each with the flag that gets it.
Rows TradeRows(const v1::Report& report, const std::vector<int>& indices);

// Up to three that were run, and offer something that the chosen one does not.
std::vector<int> OtherPoints(const v1::Optimization& found);

}  // namespace onnxmill::cli
