// RUN: norm-opt %s | norm-opt | FileCheck %s
// RUN: norm-opt %s --mlir-print-op-generic | norm-opt | FileCheck %s
// RUN: norm-opt %s --emit-bytecode | norm-opt | FileCheck %s

// CHECK-LABEL: @layouts_of_rank_3
// CHECK-SAME: #norm.layout<wc>
// CHECK-SAME: #norm.layout<wc8>
func.func private @layouts_of_rank_3(
    tensor<?x3x?xf16, #norm.layout<wc>>,
    tensor<?x3x?xf16, #norm.layout<wc8>>)

// CHECK-LABEL: @layouts_of_rank_4
// CHECK-SAME: #norm.layout<hwc>
// CHECK-SAME: #norm.layout<hwc8>
// CHECK-SAME: #norm.layout<chw4>
// CHECK-SAME: #norm.layout<chw32>
func.func private @layouts_of_rank_4(
    tensor<?x5x?x7xf16, #norm.layout<hwc>>,
    tensor<?x5x?x7xf16, #norm.layout<hwc8>>,
    tensor<?x5x?x7xf16, #norm.layout<chw4>>,
    tensor<?x5x?x7xf16, #norm.layout<chw32>>)

// CHECK-LABEL: @layouts_of_rank_5
// CHECK-SAME: #norm.layout<dhwc>
// CHECK-SAME: #norm.layout<dhwc8>
// CHECK-SAME: #norm.layout<cdhw32>
func.func private @layouts_of_rank_5(
    tensor<1x33x2x?x4xf16, #norm.layout<dhwc>>,
    tensor<1x33x2x?x4xf16, #norm.layout<dhwc8>>,
    tensor<1x33x2x?x4xf16, #norm.layout<cdhw32>>)

// CHECK-LABEL: @buffers
// CHECK-SAME: [#norm.buffer<workspace 1 live 0 to 5>, #norm.buffer<input 0>, #norm.buffer<output 2>, #norm.buffer<weights 0>]
func.func private @buffers() attributes {all = [
    #norm.buffer<workspace 1 live 0 to 5>, #norm.buffer<input 0>, #norm.buffer<output 2>, #norm.buffer<weights 0>]}
