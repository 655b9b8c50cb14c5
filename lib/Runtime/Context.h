#pragma once

#include "Plan.h"

#include <list>
#include <unordered_map>

struct NormContext {
public:
  explicit NormContext(std::unique_ptr<normrt::Backend> backend) : backend(std::move(backend)) {}

  NormPlan &prepare(const std::shared_ptr<const normrt::Model> &model,
                    const std::vector<normrt::Tensor> &inputs);

  const std::unique_ptr<normrt::Backend> backend;
  /// What normAllocate has handed out.
  std::unordered_map<void *, normrt::Memory> allocations;

private:
  void evictIdlePlans();

  /// The most recently prepared first.
  std::list<NormPlan> plans;
};
