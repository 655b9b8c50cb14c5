// RUN: norm-opt %s --norm-lower-to-runtime --split-input-file --verify-diagnostics

// expected-error @+1 {{a model is one public function, but there are 2}}
module {
  func.func @first() { return }
  func.func @second() { return }
}

// -----

// expected-error @+1 {{a model cannot have an input or output of type 'index'}}
func.func @scalar_input(%n: index) {
  return
}

// -----

func.func @unplanned_op(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has no memory plan; run --norm-plan-memory first}}
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

// expected-error @+1 {{has no memory plan; run --norm-plan-memory first}}
func.func @unplanned_output(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}

// -----

func.func @weight_without_data() -> tensor<4xf32> {
  %w = arith.constant dense_resource<__elided__> : tensor<4xf32>
  // expected-error @+1 {{whose data is missing}}
  %y = norm.relu %w {norm.buffers = [#norm.buffer<output 0>]} : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

func.func @size_from_data(%x: tensor<4xf32>, %sizes: tensor<i32>) -> tensor<?xf32> {
  // expected-error @+1 {{'tensor.extract' op is not an op that normc can run}}
  %read = tensor.extract %sizes[] : tensor<i32>
  %n = arith.index_cast %read : i32 to index
  %y = norm.pad edge %x before [0] after [%n] {norm.buffers = [#norm.buffer<output 0>]} : tensor<4xf32> -> tensor<?xf32>
  return %y : tensor<?xf32>
}
