// Every entry point answers null, misaligned, short and overflowing arguments with a status.
#include "EntryPoints.h"
#include "NormRuntime/NormHost.h"

#include <algorithm>
#include <cstring>
#include <dlfcn.h>
#include <thread>
#include <utility>

namespace normtest {
namespace {

using Kind = Parameter::Kind;
using Role = EntryPoint::Role;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
template <class T> T *as(uintptr_t argument) { return reinterpret_cast<T *>(argument); }

Arguments replaced(Arguments arguments, size_t index, const void *pointer) {
  arguments[index] = uintptr_t(pointer);
  return arguments;
}

Bytes copyOf(uintptr_t object, size_t size) {
  return {as<uint8_t>(object), as<uint8_t>(object) + size};
}

class BadArguments : public EntryPointTest {
protected:
  void forEachParameter(const std::function<void(const EntryPoint &, size_t)> &body) {
    for (const EntryPoint &entry : entryPoints)
      for (size_t index = 0; index < entry.parameters.size(); ++index) {
        SCOPED_TRACE(entry.name + ", argument " + std::to_string(index));
        body(entry, index);
      }
  }

  void expectRefusal(const EntryPoint &entry, const Arguments &arguments, const char *cause) {
    // Replaces the message of the call before.
    normSetOption(context(), "stale", "");
    const int64_t result = attempt(entry, arguments);
    if (entry.role == Role::Action ||
        (entry.role == Role::Callback && entry.name.ends_with("Step")))
      EXPECT_TRUE(fails(result, cause));
    else
      EXPECT_EQ(result, 0);
  }

  /// Calls `body` with each 32-bit and 64-bit field of `object` at each of its extremes in turn.
  void forEachExtreme(void *object, size_t first, size_t size, const std::function<void()> &body) {
    auto sweep = [&]<class Field>(std::vector<Field> values) {
      // On CUDA, creating some ops takes milliseconds.
      values.resize(isCuda() ? 1 : values.size());
      for (size_t offset = first + first % sizeof(Field); offset + sizeof(Field) <= size;
           offset += sizeof(Field))
        for (Field value : values) {
          SCOPED_TRACE(std::to_string(value) + " at offset " + std::to_string(offset));
          char *field = static_cast<char *>(object) + offset;
          Field before{};
          std::memcpy(&before, field, sizeof before);
          std::memcpy(field, &value, sizeof value);
          body();
          std::memcpy(field, &before, sizeof before);
        }
    };
    // As floats, the last two are the largest and the smallest.
    sweep(std::vector<int32_t>{INT32_MAX, INT32_MIN, -1, 1 << 18, 0x7f7fffff, 1});
    sweep(std::vector<int64_t>{INT64_MAX, INT64_MIN, 1L << 62, 1L << 44, -(1L << 44)});
  }

  /// For a call that may be valid after all.
  static void expectAnAnswer(int64_t status) {
    EXPECT_TRUE(status == NORM_OK || status == NORM_INVALID_ARGUMENT ||
                status == NORM_UNSUPPORTED || status == NORM_OUT_OF_MEMORY ||
                status == NORM_SHORT_WORKSPACE || status == NORM_BACKEND_FAILURE)
        << status << ": " << normLastError();
  }

  /// Spoils one field of the struct that an argument points to.
  template <class Struct, class Spoil>
  void expectRefusalOf(const char *name, size_t index, const char *cause, Spoil spoil) {
    const EntryPoint &entry = find(name);
    Struct copy = *as<Struct>(entry.good[index]);
    spoil(copy);
    SCOPED_TRACE(name);
    expectRefusal(entry, replaced(entry.good, index, &copy), cause);
  }

  template <class Struct, class Pointer>
  void expectCheckedPointer(const char *name, size_t index, Pointer Struct::*field) {
    expectRefusalOf<Struct>(name, index, "null", [&](Struct &copy) { copy.*field = nullptr; });
    expectRefusalOf<Struct>(name, index, "not aligned", [&](Struct &copy) {
      copy.*field = as<std::remove_pointer_t<Pointer>>(uintptr_t(copy.*field) + 1);
    });
  }

  /// The struct's fields in [first, end) are all int64_t.
  template <class Struct>
  void expectCheckedRanges(const char *name, size_t index, size_t first, size_t end) {
    for (size_t offset = first; offset < end; offset += sizeof(int64_t))
      for (int64_t value : {INT64_MAX, INT64_MIN, 1L << 62})
        expectRefusalOf<Struct>(name, index, std::to_string(value).c_str(), [&](Struct &copy) {
          std::memcpy(reinterpret_cast<char *>(&copy) + offset, &value, sizeof value);
        });
  }
};
NORM_TEST_ON(BadArguments, NORM_CPU, NORM_CUDA);

TEST_P(BadArguments, CoverEveryFunctionOfTheHeaders) {
  std::set<std::string> declared, covered;
  for (const auto &header : std::filesystem::directory_iterator("include/NormRuntime")) {
    const std::string text = readFile(header);
    for (size_t at = 0; (at = text.find("\nNORM_API", at)) != std::string::npos;) {
      at = text.find('(', at);
      const size_t start = text.find_last_of(" *\n", at) + 1;
      declared.insert(text.substr(start, at - start));
    }
  }
#define NORM_NOTE_CREATE(Name, ...) declared.insert("normCreate" #Name);
  NORM_OPS(NORM_NOTE_CREATE)
  for (const EntryPoint &entry : entryPoints)
    covered.insert(entry.name);
  for (const std::string &name : declared)
    EXPECT_TRUE(covered.contains(name)) << "add " << name << " to test/Runtime/EntryPoints.cpp";
  EXPECT_EQ(declared.size(), covered.size());
}

TEST_P(BadArguments, Null) {
  forEachParameter([&](const EntryPoint &entry, size_t index) {
    // A stream may be null.
    if (entry.parameters[index].kind != Kind::Integer && entry.good[index] != 0)
      expectRefusal(entry, replaced(entry.good, index, nullptr), "null");
  });
}

TEST_P(BadArguments, Misaligned) {
  forEachParameter([&](const EntryPoint &entry, size_t index) {
    if (entry.parameters[index].kind == Kind::Object)
      expectRefusal(entry, replaced(entry.good, index, as<char>(entry.good[index]) + 1),
                    "not aligned");
  });
}

TEST_P(BadArguments, OverflowingIntegers) {
  forEachParameter([&](const EntryPoint &entry, size_t index) {
    for (uintptr_t extreme : entry.parameters[index].extremes) {
      const Arguments arguments = replaced(entry.good, index, as<void>(extreme));
      if (entry.role == Role::Action)
        EXPECT_NE(attempt(entry, arguments), NORM_OK);
      else
        expectRefusal(entry, arguments, "only a compiled model's");
    }
  });
}

TEST_P(BadArguments, CallbacksOutsideTheModelsCode) {
  for (const EntryPoint &entry : entryPoints)
    if (entry.role == Role::Callback)
      expectRefusal(entry, entry.good, "only a compiled model's");
  EXPECT_TRUE(areClose(modelLaunch->run(), frozenExample().results));
}

TEST_P(BadArguments, StructsOfEveryShorterSize) {
  forEachParameter([&](const EntryPoint &entry, size_t index) {
    const size_t whole = entry.parameters[index].structSize;
    for (uint32_t size = 0; size < whole; ++size) {
      // Exactly as long as it says, so that a sanitizer sees a read past its end.
      Bytes copy = copyOf(entry.good[index], std::max<size_t>(size, sizeof size));
      std::memcpy(copy.data(), &size, sizeof size);
      const Arguments arguments = replaced(entry.good, index, copy.data());
      if (size == 0 || size % 4 != 0)
        expectRefusal(entry, arguments, "structSize");
      else
        expectAnAnswer(attempt(entry, arguments));
    }
    if (const uint32_t huge = UINT32_MAX - 7; whole > 0)
      expectRefusal(entry, replaced(entry.good, index, &huge), "structSize");
  });
}

TEST_P(BadArguments, Operands) {
  for (const OpEntryPoint &op : ops) {
    const char *name = op.entry.name.c_str();
    expectCheckedPointer(name, 2, &NormOperands::outputs);
    // An empty list is never read.
    if (op.test.inputs.empty())
      continue;
    expectCheckedPointer(name, 2, &NormOperands::inputs);
    expectRefusalOf<NormOperands>(name, 2, "not aligned", [](NormOperands &copy) {
      copy.constants = as<const void *>(uintptr_t(copy.constants) + 1);
    });
    for (uint32_t count : {0U, UINT32_MAX}) {
      expectRefusalOf<NormOperands>(name, 2, "inputs",
                                    [&](auto &copy) { copy.inputCount = count; });
      expectRefusalOf<NormOperands>(name, 2, "outputs",
                                    [&](auto &copy) { copy.outputCount = count; });
    }
  }
}

TEST_P(BadArguments, Buffers) {
  for (const char *name : {"normOpRun", "normPlanRun", "normPlanTime"}) {
    const EntryPoint &entry = find(name);
    NormBuffers buffers = *as<NormBuffers>(entry.good[1]);
    expectCheckedPointer(name, 1, &NormBuffers::inputs);
    expectCheckedPointer(name, 1, &NormBuffers::outputs);
    expectCheckedPointer(name, 1, &NormBuffers::workspace);
    for (uint32_t count : {0U, UINT32_MAX}) {
      expectRefusalOf<NormBuffers>(name, 1, "inputs", [&](auto &copy) { copy.inputCount = count; });
      expectRefusalOf<NormBuffers>(name, 1, "outputs",
                                   [&](auto &copy) { copy.outputCount = count; });
    }
    for (void *bad : {static_cast<void *>(nullptr), as<void>(uintptr_t(buffers.workspace) + 1)}) {
      const std::array list{bad, bad, bad};
      expectRefusalOf<NormBuffers>(name, 1, "input 0",
                                   [&](auto &copy) { copy.inputs = list.data(); });
      expectRefusalOf<NormBuffers>(name, 1, "output 0",
                                   [&](auto &copy) { copy.outputs = list.data(); });
    }
    --buffers.workspaceBytes;
    EXPECT_TRUE(fails(attempt(entry, replaced(entry.good, 1, &buffers)), "are needed",
                      NORM_SHORT_WORKSPACE));
  }
}

TEST_P(BadArguments, ExtremeDescriptorsAreRefusedOrRunWithinTheirBuffers) {
  for (const OpEntryPoint &op : ops) {
    SCOPED_TRACE(op.entry.name);
    Bytes desc = copyOf(op.entry.good[1], op.entry.parameters[1].structSize);
    forEachExtreme(desc.data(), sizeof(uint32_t), desc.size(), [&] {
      expectAnAnswer(op.entry.call(replaced(op.entry.good, 1, desc.data())));
      const Op accepted(std::exchange(created.op, nullptr), normDestroyOp);
      if (!accepted)
        return;
      const Launch launch(context(), accepted.get(), op.test);
      launch.load(op.test);
      EXPECT_EQ(launch.enqueue(), NORM_OK) << normLastError();
      launch.output.read();
    });
  }
}

TEST_P(BadArguments, ExtremeTensors) {
  for (OpEntryPoint &op : ops) {
    SCOPED_TRACE(op.entry.name);
    NormOperands operands = op.described;
    operands.constants = nullptr;
    const Arguments arguments = replaced(op.entry.good, 2, &operands);
    for (std::vector<NormTensor> *tensors : {&op.operands.inputs, &op.operands.outputs})
      forEachExtreme(tensors->data(), 0, tensors->size() * sizeof(NormTensor),
                     [&] { expectAnAnswer(attempt(op.entry, arguments)); });
  }
  const EntryPoint &bytes = find("normTensorBytes"), &workspace = find("normModelWorkspace");
  forEachExtreme(as<void>(bytes.good[0]), 0, sizeof(NormTensor),
                 [&] { expectAnAnswer(attempt(bytes, bytes.good)); });
  forEachExtreme(as<void>(workspace.good[1]), 0, 3 * sizeof(NormTensor),
                 [&] { expectAnAnswer(attempt(workspace, workspace.good)); });
}

// Shapes that agree pass the checks, and reach the arithmetic that plans the kernels.
TEST_P(BadArguments, HugeShapesThatAgree) {
  auto forEachHugeAxis = [&](const std::vector<NormTensor *> &tensors, const EntryPoint &entry,
                             const Arguments &arguments) {
    for (int64_t size : {2, 3, 5, 6, 7, 8})
      for (int64_t huge :
           {(1L << 31) - 1, 1L << 31, (1L << 32) + 8, 1L << 35, 1L << 44, 1L << 62}) {
        SCOPED_TRACE(entry.name + " with " + std::to_string(huge) + " for " + std::to_string(size));
        for (NormTensor *tensor : tensors)
          std::ranges::replace(tensor->sizes, size, huge);
        expectAnAnswer(attempt(entry, arguments));
        for (NormTensor *tensor : tensors)
          std::ranges::replace(tensor->sizes, huge, size);
      }
  };
  for (OpEntryPoint &op : ops) {
    NormOperands operands = op.described;
    operands.constants = nullptr;
    std::vector<NormTensor *> tensors;
    for (std::vector<NormTensor> *list : {&op.operands.inputs, &op.operands.outputs})
      for (NormTensor &tensor : *list)
        tensors.push_back(&tensor);
    forEachHugeAxis(tensors, op.entry, replaced(op.entry.good, 2, &operands));
  }
  const EntryPoint &entry = find("normPrepare");
  auto *inputs = as<NormTensor>(entry.good[2]);
  for (NormTensor *input : {inputs, inputs + 2})
    forEachHugeAxis({input}, entry, entry.good);
}

TEST_P(BadArguments, TooFewInputsOfAModel) {
  for (auto [name, index] : {std::pair("normPrepare", 3), std::pair("normModelWorkspace", 2)})
    expectRefusal(find(name), replaced(find(name).good, index, as<void>(2)), "3 inputs, but got 2");
}

TEST_P(BadArguments, OfAHost) {
  EXPECT_TRUE(fails(normHostRun(host.buffers.data()), "prepared nothing"));
  for (int64_t size : {INT64_MAX, INT64_MIN, 1L << 44}) {
    HostCall spoiled;
    spoiled.sizes[1] = size;
    EXPECT_TRUE(fails(spoiled.prepare(GetParam()), std::to_string(size)));
    EXPECT_TRUE(fails(normHostRun(spoiled.buffers.data()), "prepared nothing"));
  }
  requireOk(host.prepare(GetParam()));
  for (void *&buffer : host.buffers) {
    void *good = std::exchange(buffer, nullptr);
    EXPECT_TRUE(fails(normHostRun(host.buffers.data()), "is null"));
    buffer = good;
  }
}

TEST_P(BadArguments, FieldsOfAScan) {
  using Cut = NormScanCutDesc;
  using Add = NormScanAddDesc;
  using Finish = NormScanFinishDesc;
  expectCheckedPointer("normScanCut", 1, &Cut::volume);
  expectCheckedRanges<Cut>("normScanCut", 1, offsetof(Cut, sizes), offsetof(Cut, oneHotLabels));
  expectCheckedPointer("normScanAdd", 1, &Add::weights);
  expectCheckedPointer("normScanAdd", 1, &Add::notFinite);
  expectCheckedRanges<Add>("normScanAdd", 1, offsetof(Add, patch), offsetof(Add, weights));
  expectCheckedPointer("normScanFinish", 1, &Finish::labels);
  expectCheckedRanges<Finish>("normScanFinish", 1, offsetof(Finish, sizes), offsetof(Finish, taps));
  for (const char *name : {"normScanCut", "normScanAdd"}) {
    expectCheckedPointer(name, 2, &NormScanWindow::data);
    expectCheckedRanges<NormScanWindow>(name, 2, offsetof(NormScanWindow, origin),
                                        offsetof(NormScanWindow, mirrored));
  }
  for (auto [name, index] : {std::pair("normScanClear", 1), std::pair("normScanAdd", 4),
                             std::pair("normScanFinish", 2)}) {
    expectCheckedPointer(name, index, &NormScanTile::sums);
    expectCheckedPointer(name, index, &NormScanTile::places);
    expectCheckedRanges<NormScanTile>(name, index, offsetof(NormScanTile, placeCount),
                                      sizeof(NormScanTile));
  }
  for (size_t index : {2, 3})
    expectCheckedRanges<std::array<int64_t, 2>>("normScanClear", index, 0, 2 * sizeof(int64_t));
}

TEST_P(BadArguments, FieldsOfAVolume) {
  using Mask = NormVolumeMaskDesc;
  using Summarize = NormVolumeSummarizeDesc;
  using Normalize = NormVolumeNormalizeDesc;
  using Filter = NormVolumeFilterDesc;
  using Vote = NormVolumeVoteDesc;
  auto expectCheckedVoxels = [&]<class Desc>(const char *name, NormVoxels Desc::*) {
    constexpr size_t kFirst = offsetof(Desc, voxels);
    expectCheckedRanges<Desc>(name, 1, kFirst + offsetof(NormVoxels, sizes),
                              kFirst + sizeof(NormVoxels));
    expectRefusalOf<Desc>(name, 1, "null", [](Desc &copy) { copy.voxels.data = nullptr; });
  };
  expectCheckedVoxels("normVolumeMask", &Mask::voxels);
  expectCheckedRanges<Mask>("normVolumeMask", 1, offsetof(Mask, channelStride),
                            offsetof(Mask, voxels));
  expectCheckedPointer("normVolumeMask", 1, &Mask::mask);
  expectCheckedVoxels("normVolumeSummarize", &Summarize::voxels);
  expectCheckedPointer("normVolumeSummarize", 1, &Summarize::lines);
  expectCheckedVoxels("normVolumeNormalize", &Normalize::voxels);
  expectCheckedPointer("normVolumeNormalize", 1, &Normalize::result);
  expectCheckedRanges<Filter>("normVolumeFilter", 1, offsetof(Filter, sizes),
                              offsetof(Filter, taps));
  expectCheckedPointer("normVolumeFilter", 1, &Filter::source);
  expectCheckedPointer("normVolumeFilter", 1, &Filter::firsts);
  expectCheckedPointer("normVolumeFilter", 1, &Filter::weights);
  expectCheckedPointer("normVolumeFilter", 1, &Filter::result);
  expectCheckedRanges<Vote>("normVolumeVote", 1, offsetof(Vote, sizes), offsetof(Vote, labels));
  expectCheckedPointer("normVolumeVote", 1, &Vote::labels);
  expectCheckedPointer("normVolumeVote", 1, &Vote::result);
}

class CallersThread : public EntryPointTest {};
NORM_TEST_ON(CallersThread, NORM_CUDA);

// Otherwise a program that uses only GPU 1 would get a context on GPU 0.
TEST_P(CallersThread, IsLeftWithoutACudaContext) {
  auto *getCurrent = reinterpret_cast<int (*)(void **)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"));
  ASSERT_NE(getCurrent, nullptr);
  auto expectNoContextAfter = [&](const std::string &name, const std::function<void()> &calls) {
    std::thread([&] {
      calls();
      void *current = nullptr;
      EXPECT_EQ(getCurrent(&current), 0);
      EXPECT_EQ(current, nullptr) << name;
    }).join();
  };
  for (const EntryPoint &entry : entryPoints)
    if (entry.role == Role::Action)
      expectNoContextAfter(entry.name, [&] { EXPECT_EQ(attempt(entry, entry.good), NORM_OK); });

  Context other;
  expectNoContextAfter("a first run", [&] {
    other = createContext(NORM_CUDA);
    EXPECT_TRUE(givesFrozenResults(other.get(), loadModel().get()));
  });
  expectNoContextAfter("normDestroyContext", [&] { other.reset(); });
}

} // namespace
} // namespace normtest
