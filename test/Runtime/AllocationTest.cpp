// Whichever allocation fails, the call says so, and the context and the model stay usable.
#include "EntryPoints.h"
#include "FailingAllocator.h"
#include "NormRuntime/NormHost.h"

#include <utility>

namespace normtest {
namespace {

class FailedAllocations : public EntryPointTest {
protected:
  /// Fails each allocation of `call` in turn, and gives `afterwards` the status. A call may also
  /// succeed without that memory. Returns how many calls ran out of it.
  static int64_t sweep(Shortage shortage, const std::function<NormStatus()> &call,
                       const std::function<void(NormStatus)> &afterwards) {
    int64_t refusals = 0;
    for (int64_t next = 0; !HasFailure();) {
      const auto [status, failed] = starve(next, shortage, call);
      SCOPED_TRACE("allocation " + std::to_string(failed.value_or(-1)));
      if (status != NORM_OK) {
        EXPECT_TRUE(failed && fails(status, "memory", NORM_OUT_OF_MEMORY)) << normLastError();
        ++refusals;
      }
      afterwards(status);
      if (!failed)
        break;
      // One plan of cuDNN takes thousands, so CUDA gets a sample of the later ones.
      next = *failed + 1 + (isCuda() ? *failed / 8 : 0);
    }
    return refusals;
  }
};
NORM_TEST_ON(FailedAllocations, NORM_CPU, NORM_CUDA);

// `attempt` also destroys what it has created, without memory.
TEST_P(FailedAllocations, InEveryEntryPoint) {
  for (const EntryPoint &entry : entryPoints) {
    SCOPED_TRACE(entry.name);
    auto call = [&] { return NormStatus(attempt(entry, entry.good)); };
    if (entry.role == EntryPoint::Role::Action) {
      ASSERT_EQ(call(), NORM_OK) << normLastError();
      sweep(Shortage::Lasting, call, [&](NormStatus) { EXPECT_EQ(call(), NORM_OK); });
    } else if (entry.role == EntryPoint::Role::Query) {
      const NormStatus answer = call();
      EXPECT_EQ(starve(0, Shortage::Lasting, call).status, answer);
    } else if (entry.role == EntryPoint::Role::Callback) {
      EXPECT_EQ(starve(0, Shortage::Lasting, call).status,
                entry.name.ends_with("Step") ? NORM_OUT_OF_MEMORY : 0);
    }
  }
}

TEST_P(FailedAllocations, WhileCreatingAnOp) {
  for (const OpEntryPoint &op : ops) {
    SCOPED_TRACE(op.entry.name);
    auto call = [&] { return NormStatus(op.entry.call(op.entry.good)); };
    auto afterwards = [&](NormStatus status) {
      const Op made(std::exchange(created.op, nullptr), normDestroyOp);
      EXPECT_EQ(made != nullptr, status == NORM_OK);
      if (made)
        checkedOutput(op.test, made);
    };
    EXPECT_GT(sweep(Shortage::Passing, call, afterwards), 0);
  }
}

// An exception that left an OpenMP region would end the program.
TEST_P(FailedAllocations, WhileRunningAnOp) {
  for (const OpEntryPoint &entry : ops) {
    SCOPED_TRACE(entry.entry.name);
    const Op op = create(entry.test);
    const Launch launch(context(), op.get(), entry.test);
    launch.load(entry.test);
    auto call = [&] { return launch.enqueue(); };
    sweep(Shortage::Passing, call, [&](NormStatus status) {
      if (status != NORM_OK)
        requireOk(call());
      expectOutput(entry.test, op, launch);
      launch.load(entry.test);
    });
  }
}

TEST_P(FailedAllocations, WhilePreparingAModel) {
  const std::vector<NormTensor> inputs = describeAll(frozenExample().inputs);
  // Each attempt has a model of its own, so that it has every weight to pack.
  Model fresh = loadModel();
  auto call = [&] {
    return normPrepare(context(), fresh.get(), inputs.data(), inputs.size(), &created.plan);
  };
  auto afterwards = [&](NormStatus status) {
    EXPECT_EQ(Plan(std::exchange(created.plan, nullptr)) != nullptr, status == NORM_OK);
    EXPECT_TRUE(givesFrozenResults(context(), fresh.get()));
    fresh = loadModel();
  };
  EXPECT_GT(sweep(Shortage::Passing, call, afterwards), 20);
}

// The allocations after these are those of preparing a model.
TEST_P(FailedAllocations, WhileAHostsThreadStarts) {
  for (int64_t first = 0; first < (isCuda() ? 10 : 30); ++first) {
    normHostRelease();
    EXPECT_EQ(starve(first, Shortage::Passing, [&] { return host.prepare(GetParam()); }).status,
              NORM_OUT_OF_MEMORY);
    EXPECT_TRUE(areClose(host.run(GetParam()), frozenExample().results));
  }
}

TEST_P(FailedAllocations, WhileRunningAModelOnAllThreads) {
  const ModelLaunch launch(context(), model.get(),
                           randomInputs(random, {2, 4, 40, 40}, {3, 2, 100, 8}));
  const std::vector<Array> expected = launch.run();
  const NormBuffers buffers = launch.buffers();
  sweep(
      Shortage::Lasting, [&] { return normPlanRun(launch.plan(), &buffers); },
      [&](NormStatus) { EXPECT_TRUE(areClose(launch.run(), expected)); });
}

// These are the device's own refusals, also on CUDA.
TEST_P(FailedAllocations, OfMoreThanTheDeviceHas) {
  EXPECT_TRUE(fails(normAllocate(context(), size_t{1} << 44, &created.memory), "allocate",
                    NORM_OUT_OF_MEMORY));
  // The model expands a weight to 16 TB, after it has packed the others.
  std::vector<NormTensor> inputs = describeAll(frozenExample().inputs);
  inputs[2].sizes[0] = int64_t{1} << 32;
  const Model fresh = loadModel();
  EXPECT_TRUE(
      fails(normPrepare(context(), fresh.get(), inputs.data(), inputs.size(), &created.plan),
            "allocate", NORM_OUT_OF_MEMORY));
  EXPECT_TRUE(givesFrozenResults(context(), fresh.get()));
}

} // namespace
} // namespace normtest
