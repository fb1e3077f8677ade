// The table of the API's functions.

#ifndef KCALL_TESTS_SIM_DRIVER_SYMBOLS_H_
#define KCALL_TESTS_SIM_DRIVER_SYMBOLS_H_

#include <string_view>

namespace kcall::sim {

// Whether `name`, which has no version suffix, is "*" or a simulated function.
bool NamesFunctions(std::string_view name);

}  // namespace kcall::sim

#endif  // KCALL_TESTS_SIM_DRIVER_SYMBOLS_H_
