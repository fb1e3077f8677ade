// SwiGLU, and its backward pass: y = gate * logistic(gate) * up

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!matrix = tensor<?x?xf32>

func.func @swiglu(%gate: !data loc("gate"), %up: !data loc("up")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %gate, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %gate, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %wide_gate = stablehlo.convert %gate : (!data) -> !matrix
  %wide_up = stablehlo.convert %up : (!data) -> !matrix
  %share = stablehlo.logistic %wide_gate : !matrix
  %silu = stablehlo.multiply %wide_gate, %share : !matrix
  // From this op, the compiler learns that the two operands must have one shape.
  %y = stablehlo.multiply %silu, %wide_up : !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// With share = logistic(gate), dup = dy * gate * share and dgate = dy * up * (share + gate * share * (1 - share)).
func.func @swiglu_backward(%gate: !data loc("gate"), %up: !data loc("up"), %dy: !data loc("dy"))
    -> (!data {jax.result_info = "dgate"}, !data {jax.result_info = "dup"}) {
  %rows = stablehlo.get_dimension_size %gate, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %gate, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %wide_gate = stablehlo.convert %gate : (!data) -> !matrix
  %wide_up = stablehlo.convert %up : (!data) -> !matrix
  %wide_dy = stablehlo.convert %dy : (!data) -> !matrix
  %share = stablehlo.logistic %wide_gate : !matrix
  %silu = stablehlo.multiply %wide_gate, %share : !matrix
  %rest = chlo.broadcast_subtract %one, %share : (tensor<f32>, !matrix) -> !matrix
  %gain = stablehlo.multiply %silu, %rest : !matrix
  %derivative = stablehlo.add %share, %gain : !matrix
  %by_up = stablehlo.multiply %derivative, %wide_up : !matrix
  %wide_dgate = stablehlo.multiply %by_up, %wide_dy : !matrix
  %wide_dup = stablehlo.multiply %silu, %wide_dy : !matrix
  %dgate = stablehlo.convert %wide_dgate : (!matrix) -> !data
  %dup = stablehlo.convert %wide_dup : (!matrix) -> !data
  return %dgate, %dup : !data, !data
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
