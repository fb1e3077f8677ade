// Softmax along each row, and its backward pass.

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!matrix = tensor<?x?xf32>
!per_row = tensor<?xf32>

func.func @softmax(%x: !data loc("x")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %y = call @probabilities(%x) : (!data) -> !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// dx = y * (dy - sum(y * dy))
func.func @softmax_backward(%x: !data loc("x"), %dy: !data loc("dy")) -> (!data {jax.result_info = "dx"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %y = call @probabilities(%x) : (!data) -> !matrix
  %wide_dy = stablehlo.convert %dy : (!data) -> !matrix
  %weighted = stablehlo.multiply %y, %wide_dy : !matrix
  %expected = call @row_sums(%weighted) : (!matrix) -> !per_row
  %excess = chlo.broadcast_subtract %wide_dy, %expected {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %dx = stablehlo.multiply %y, %excess : !matrix
  %result = stablehlo.convert %dx : (!matrix) -> !data
  return %result : !data
}

// Subtracting the row's maximum keeps the exponentials from overflowing.
func.func private @probabilities(%x: !data) -> !matrix {
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %minus_infinity = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%wide init: %minus_infinity) applies stablehlo.maximum across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %shifted = chlo.broadcast_subtract %wide, %max {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %exp = stablehlo.exponential %shifted : !matrix
  %sum = call @row_sums(%exp) : (!matrix) -> !per_row
  // One division for the row, rather than one for each element.
  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %scale = chlo.broadcast_divide %one, %sum : (tensor<f32>, !per_row) -> !per_row
  %y = chlo.broadcast_multiply %exp, %scale {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  return %y : !matrix
}

func.func private @row_sums(%values: !matrix) -> !per_row {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%values init: %zero) applies stablehlo.add across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  return %sums : !per_row
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
