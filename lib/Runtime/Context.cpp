#include "Context.h"

#include <algorithm>

using namespace normrt;

NormPlan &NormContext::prepare(const std::shared_ptr<const Model> &model,
                               const std::vector<Tensor> &inputs) {
  auto found = std::ranges::find_if(plans, [&](const NormPlan &plan) {
    return plan.model == model &&
           std::ranges::equal(plan.signature().inputs, inputs, [](auto &bound, auto &given) {
             return bound && bound->sameOffsets(given) && bound->sameEncoding(given);
           });
  });
  if (found != plans.end())
    plans.splice(plans.begin(), plans, found);
  else
    backend->onDevice([&] { plans.emplace_front(model, backend.get(), inputs); });
  ++plans.front().users;
  evictIdlePlans();
  return plans.front();
}

void NormContext::evictIdlePlans() {
  constexpr int kMaxIdlePlans = 32;
  int idle = 0;
  plans.remove_if([&](const NormPlan &plan) {
    return plan.users == 0 && !plan.captured && ++idle > kMaxIdlePlans;
  });
}
