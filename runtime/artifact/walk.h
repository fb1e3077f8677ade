// Visits the steps of a plan, however they are nested.

#ifndef KCALL_RUNTIME_ARTIFACT_WALK_H_
#define KCALL_RUNTIME_ARTIFACT_WALK_H_

#include <variant>
#include <vector>

#include "runtime/artifact/plan.h"

namespace kcall {

// Calls visit(action) for each step whose action is an `Action`, in order.
template <typename Action, typename Visit>
void ForEachAction(const std::vector<Step>& steps, Visit visit) {
  for (const Step& step : steps) {
    if (const auto* action = std::get_if<Action>(&step.action)) visit(*action);
    if (const auto* loop = std::get_if<Loop>(&step.action)) {
      ForEachAction<Action>(loop->condition, visit);
      ForEachAction<Action>(loop->body, visit);
    } else if (const auto* branch = std::get_if<Branch>(&step.action)) {
      for (const auto& inner : branch->branches) {
        ForEachAction<Action>(inner, visit);
      }
    }
  }
}

}  // namespace kcall

#endif  // KCALL_RUNTIME_ARTIFACT_WALK_H_
