// Layer normalisation of each row, and its backward pass:
//   y = (x - mean(x)) / sqrt(variance(x) + epsilon) * gamma + beta

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!weights = tensor<?x!T>
!matrix = tensor<?x?xf32>
!per_row = tensor<?xf32>
!per_column = tensor<?xf32>

func.func @layernorm(%x: !data loc("x"), %gamma: !weights loc("gamma"), %beta: !weights loc("beta"),
                     %epsilon: tensor<f32> loc("epsilon")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %unit, %scale = call @normalise(%x, %epsilon) : (!data, tensor<f32>) -> (!matrix, !per_row)
  %wide_gamma = stablehlo.convert %gamma : (!weights) -> !per_column
  %wide_beta = stablehlo.convert %beta : (!weights) -> !per_column
  %scaled = chlo.broadcast_multiply %unit, %wide_gamma : (!matrix, !per_column) -> !matrix
  %y = chlo.broadcast_add %scaled, %wide_beta : (!matrix, !per_column) -> !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// With g = dy * gamma, dx = (g - mean(g) - unit * mean(g * unit)) * scale.
func.func @layernorm_backward(%x: !data loc("x"), %gamma: !weights loc("gamma"), %beta: !weights loc("beta"),
                              %epsilon: tensor<f32> loc("epsilon"), %dy: !data loc("dy"))
    -> (!data {jax.result_info = "dx"}, !weights {jax.result_info = "dgamma"}, !weights {jax.result_info = "dbeta"},
        tensor<f32> {jax.result_info = "depsilon"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %unit, %scale = call @normalise(%x, %epsilon) : (!data, tensor<f32>) -> (!matrix, !per_row)
  %wide_dy = stablehlo.convert %dy : (!data) -> !matrix
  %dy_unit = stablehlo.multiply %wide_dy, %unit : !matrix
  %wide_gamma = stablehlo.convert %gamma : (!weights) -> !per_column
  %g = chlo.broadcast_multiply %wide_dy, %wide_gamma : (!matrix, !per_column) -> !matrix
  %g_unit = stablehlo.multiply %g, %unit : !matrix
  %mean_g = call @row_means(%g) : (!matrix) -> !per_row
  %mean_g_unit = call @row_means(%g_unit) : (!matrix) -> !per_row
  %centred = chlo.broadcast_subtract %g, %mean_g {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %along = chlo.broadcast_multiply %unit, %mean_g_unit {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %across = stablehlo.subtract %centred, %along : !matrix
  %wide_dx = chlo.broadcast_multiply %across, %scale {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %dx = stablehlo.convert %wide_dx : (!matrix) -> !data

  %dgamma = call @column_sums(%dy_unit) : (!matrix) -> !weights
  %dbeta = call @column_sums(%wide_dy) : (!matrix) -> !weights
  %depsilon = call @epsilon_gradient(%g_unit, %scale) : (!matrix, !per_row) -> tensor<f32>
  // No gradient depends on beta, so only this ties its length to the others.
  %unused = stablehlo.add %gamma, %beta : !weights
  return %dx, %dgamma, %dbeta, %depsilon : !data, !weights, !weights, tensor<f32>
}

// Gives unit = (x - mean) * scale, and scale = 1 / sqrt(variance + epsilon). The variance is taken of the centred
// values, because mean(x^2) - mean(x)^2 cancels when the mean is large.
func.func private @normalise(%x: !data, %epsilon: tensor<f32>) -> (!matrix, !per_row) {
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %mean = call @row_means(%wide) : (!matrix) -> !per_row
  %centred = chlo.broadcast_subtract %wide, %mean {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %squares = stablehlo.multiply %centred, %centred : !matrix
  %variance = call @row_means(%squares) : (!matrix) -> !per_row
  %padded = chlo.broadcast_add %variance, %epsilon : (!per_row, tensor<f32>) -> !per_row
  %scale = stablehlo.rsqrt %padded : !per_row
  %unit = chlo.broadcast_multiply %centred, %scale {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  return %unit, %scale : !matrix, !per_row
}

// -1/2 * sum(g * unit * scale^2)
func.func private @epsilon_gradient(%g_unit: !matrix, %scale: !per_row) -> tensor<f32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus_half = stablehlo.constant dense<-0.5> : tensor<f32>
  %sums = stablehlo.reduce(%g_unit init: %zero) applies stablehlo.add across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %once = stablehlo.multiply %sums, %scale : !per_row
  %twice = stablehlo.multiply %once, %scale : !per_row
  %total = stablehlo.reduce(%twice init: %zero) applies stablehlo.add across dimensions = [0] : (!per_row, tensor<f32>) -> tensor<f32>
  %gradient = stablehlo.multiply %total, %minus_half : tensor<f32>
  return %gradient : tensor<f32>
}

func.func private @row_means(%values: !matrix) -> !per_row {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%values init: %zero) applies stablehlo.add across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %n = stablehlo.get_dimension_size %values, dim = 1 : (!matrix) -> tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %has_mean = stablehlo.compare GE, %n, %one : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%has_mean) {has_side_effect = true} : (tensor<i1>) -> ()
  %count = stablehlo.convert %n : (tensor<i32>) -> tensor<f32>
  %means = chlo.broadcast_divide %sums, %count : (!per_row, tensor<f32>) -> !per_row
  return %means : !per_row
}

func.func private @column_sums(%values: !matrix) -> !weights {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %sums = stablehlo.reduce(%values init: %zero) applies stablehlo.add across dimensions = [0] : (!matrix, tensor<f32>) -> !per_column
  %result = stablehlo.convert %sums : (!per_column) -> !weights
  return %result : !weights
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
