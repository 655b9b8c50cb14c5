// RUN: norm-opt %s --norm-host-pipeline --split-input-file --verify-diagnostics

!x = tensor<1x5x8xf32, #norm.layout<wc8>>

func.func @foreign_op_on_a_layout(%x: !x) -> !x {
  %a = norm.relu %x : !x
  // expected-error @+1 {{'math.exp' op would ignore the layout of its tensor}}
  %y = math.exp %a : !x
  return %y : !x
}

// -----

// expected-error @+1 {{the calls into the runtime need @exit to be the function '!llvm.func<void (i32)>'}}
func.func private @exit(f32)

func.func @name_with_another_meaning(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = norm.relu %x : tensor<4xf32>
  return %y : tensor<4xf32>
}

// -----

module {
  module {
    func.func @in_a_nested_module(%x: tensor<4xf32>) -> tensor<4xf32> {
      // expected-error @+1 {{is not in a function that --norm-outline made in this module; a nested module needs a pipeline of its own}}
      %y = norm.relu %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }
  }
}

// -----

// expected-error @+1 {{is marked as outlined, but --norm-outline makes no such function}}
func.func private @marked_by_hand(%x: f32) attributes {norm.outlined} {
  return
}
