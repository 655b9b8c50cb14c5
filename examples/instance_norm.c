/* Instance norm with a fused leaky relu through the C API, on a GPU if there is one. */
#include "NormRuntime/NormRuntime.h"

#include <stdio.h>
#include <stdlib.h>

static void check(NormStatus status) {
  if (status == NORM_OK)
    return;
  fprintf(stderr, "%s\n", normLastError());
  exit(EXIT_FAILURE);
}

int main(void) {
  NormContext *context = NULL;
  if (normCreateContext(NORM_CUDA, 0, &context) != NORM_OK)
    check(normCreateContext(NORM_CPU, 0, &context));

  enum { CHANNELS = 2, PIXELS = 4 };
  /* Channel-last: sizes stay in the order N, C, H, W, and the channels of a pixel are adjacent. */
  const NormTensor image = {
      .type = NORM_F32, .layout = NORM_CHANNEL_LAST, .rank = 4, .sizes = {1, CHANNELS, 2, 2}};
  const NormTensor perChannel = {.type = NORM_F32, .rank = 1, .sizes = {CHANNELS}};
  float values[PIXELS][CHANNELS] = {{1, 40}, {2, 30}, {3, 20}, {4, 10}};
  const float scale[CHANNELS] = {1, 2}, bias[CHANNELS] = {0, 1};

  const NormTensor inputs[] = {image, perChannel, perChannel};
  const void *constants[] = {NULL, scale, bias};
  const NormOperands operands = {sizeof operands, 3, inputs, 1, &image, constants};
  const NormInstanceNormDesc desc = {
      .structSize = sizeof desc, .epsilon = 1e-5F, .activation = {NORM_LEAKY_RELU, 0.1F}};
  NormOp *op = NULL;
  check(normCreateInstanceNorm(context, &desc, &operands, &op));

  void *data = NULL, *workspace = NULL;
  check(normAllocate(context, sizeof values, &data));
  check(normAllocate(context, normOpWorkspace(op), &workspace));
  check(normCopyToDevice(context, data, values, sizeof values));

  /* In place, on the default stream. The op holds the constants, so they need no buffers. */
  const void *sources[] = {data, NULL, NULL};
  const NormBuffers buffers = {.structSize = sizeof buffers,
                               .inputCount = 3,
                               .inputs = sources,
                               .outputCount = 1,
                               .outputs = &data,
                               .workspace = workspace,
                               .workspaceBytes = normOpWorkspace(op)};
  check(normOpRun(op, &buffers));
  check(normCopyToHost(context, values, data, sizeof values));

  printf("%s on %s\n", normOpKernels(op), normDeviceName(context));
  for (int pixel = 0; pixel < PIXELS; ++pixel)
    printf("%8.5f %8.5f\n", values[pixel][0], values[pixel][1]);

  normFree(context, workspace);
  normFree(context, data);
  normDestroyOp(op);
  normDestroyContext(context);
  return EXIT_SUCCESS;
}
