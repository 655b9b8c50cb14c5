/* Loads a compiled model with one input and one output, and runs it on a GPU if there is one.
 *
 *   run-model model.so input.bin output.bin [SIZE...]
 *
 * The files hold the tensors' bytes and nothing else. Give a SIZE for each dynamic axis.
 */
#include "NormRuntime/NormRuntime.h"

#include <stdio.h>
#include <stdlib.h>

static void require(int condition, const char *subject, const char *problem) {
  if (condition)
    return;
  fprintf(stderr, "%s: %s\n", subject, problem);
  exit(EXIT_FAILURE);
}

static void check(NormStatus status) { require(status == NORM_OK, "run-model", normLastError()); }

static void fillDynamicSizes(NormTensor *tensor, const char *name, char **sizes) {
  for (int axis = 0; axis < tensor->rank; ++axis) {
    if (tensor->sizes[axis] != NORM_DYNAMIC)
      continue;
    require(*sizes != NULL, name, "has more dynamic axes than there are sizes");
    char *end = NULL;
    tensor->sizes[axis] = strtoll(*sizes, &end, 10);
    require(end != *sizes && *end == 0, *sizes, "is not a size");
    ++sizes;
  }
  require(*sizes == NULL, name, "has fewer dynamic axes than there are sizes");
}

static void *readToDevice(NormContext *context, const char *path, size_t bytes) {
  FILE *file = fopen(path, "rb");
  require(file != NULL, path, "cannot be opened");
  void *host = malloc(bytes + 1), *device = NULL;
  require(host != NULL, path, "does not fit in memory");
  require(fread(host, 1, bytes + 1, file) == bytes, path, "does not have the input's size");
  fclose(file);
  check(normAllocate(context, bytes, &device));
  check(normCopyToDevice(context, device, host, bytes));
  free(host);
  return device;
}

static void writeFromDevice(NormContext *context, const char *path, void *device, size_t bytes) {
  void *host = malloc(bytes + 1);
  require(host != NULL, path, "does not fit in memory");
  check(normCopyToHost(context, host, device, bytes));
  FILE *file = fopen(path, "wb");
  require(file && fwrite(host, 1, bytes, file) == bytes && fclose(file) == 0, path,
          "cannot be written");
  free(host);
}

int main(int argc, char **argv) {
  require(argc >= 4, "usage", "run-model model.so input.bin output.bin [SIZE...]");
  NormModel *model = NULL;
  check(normLoadModel(argv[1], &model));
  require(normModelInputCount(model) == 1 && normModelOutputCount(model) == 1, argv[1],
          "does not have one input and one output");

  NormContext *context = NULL;
  if (normCreateContext(NORM_CUDA, 0, &context) != NORM_OK)
    check(normCreateContext(NORM_CPU, 0, &context));

  /* A plan is for one set of input sizes. It then knows the output's, and the workspace's. */
  const char *name = NULL;
  NormTensor input, output;
  check(normModelInput(model, 0, &name, &input));
  fillDynamicSizes(&input, name, argv + 4);
  NormPlan *plan = NULL;
  check(normPrepare(context, model, &input, 1, &plan));
  check(normPlanOutput(plan, 0, &output));

  size_t inputBytes = 0, outputBytes = 0;
  check(normTensorBytes(&input, &inputBytes));
  check(normTensorBytes(&output, &outputBytes));
  void *x = readToDevice(context, argv[2], inputBytes), *y = NULL, *workspace = NULL;
  check(normAllocate(context, outputBytes, &y));
  check(normAllocate(context, normPlanWorkspace(plan), &workspace));

  /* On the default stream, which the copy of the output waits for. */
  const void *inputs[] = {x};
  const NormBuffers buffers = {.structSize = sizeof buffers,
                               .inputCount = 1,
                               .inputs = inputs,
                               .outputCount = 1,
                               .outputs = &y,
                               .workspace = workspace,
                               .workspaceBytes = normPlanWorkspace(plan)};
  check(normPlanRun(plan, &buffers));
  writeFromDevice(context, argv[3], y, outputBytes);

  printf("Ran on %s. The output's sizes are", normDeviceName(context));
  for (int axis = 0; axis < output.rank; ++axis)
    printf(" %lld", (long long)output.sizes[axis]);
  printf("\n");

  normFree(context, workspace);
  normFree(context, y);
  normFree(context, x);
  normReleasePlan(plan);
  normDestroyContext(context);
  normDestroyModel(model);
  return EXIT_SUCCESS;
}
