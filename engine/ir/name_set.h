#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"

namespace onnxmill {

// Hands out names that are not taken.
class NameSet {
 public:
  // Whether `name` was free.
  bool Take(std::string_view name) { return last_suffix_.try_emplace(name, 0).second; }

  // `hint`, or else the first free one of hint_1, hint_2 and so on.
  std::string Fresh(std::string_view hint) {
    std::string name(hint);
    while (!Take(name)) name = absl::StrCat(hint, "_", ++last_suffix_[hint]);
    return name;
  }

 private:
  absl::flat_hash_map<std::string, uint32_t> last_suffix_;
};

}  // namespace onnxmill
