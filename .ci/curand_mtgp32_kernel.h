// clang's CUDA headers include this one of cuRAND's, which the toolchain leaves out.
