// Shared by the tests of Simplify.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "xla/testing/pass_test_base.h"

namespace xla {

// Inlines, flattens and simplifies. The test fails if the values change, if the result is not in flat form, or if
// simplifying it again would change it.
void SimplifyAndCheck(HloModule& module, const ValueCheck& check = {});
// The same for an entry with the instructions in `body`, which may call `computations` and the reducers add_f32,
// add_s32 and second_s32.
std::unique_ptr<HloModule> SimplifiedModule(std::string_view body, std::string_view computations = "",
                                            const ValueCheck& check = {});
// The results of that, as Expressions.
std::string Simplified(std::string_view body, const ValueCheck& check = {});
std::string Results(const HloComputation& computation);

}  // namespace xla
