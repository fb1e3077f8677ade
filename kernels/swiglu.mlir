// SwiGLU: y = gate * logistic(gate) * up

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

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
