// GELU, exactly and in its tanh approximation, and their backward passes.

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!matrix = tensor<?x?xf32>

// y = x/2 * erfc(-x / sqrt(2)). The usual 1 + erf(...) would cancel for negative x.
func.func @gelu(%x: !data loc("x")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %half = stablehlo.constant dense<0.5> : tensor<f32>
  %minus_root_half = stablehlo.constant dense<-0.707106781> : tensor<f32>
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %scaled = chlo.broadcast_multiply %wide, %minus_root_half : (!matrix, tensor<f32>) -> !matrix
  %erfc = chlo.erfc %scaled : !matrix -> !matrix
  %halved = chlo.broadcast_multiply %wide, %half : (!matrix, tensor<f32>) -> !matrix
  %y = stablehlo.multiply %halved, %erfc : !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// dx = dy * (erfc(-x / sqrt(2)) / 2 + x * exp(-x^2 / 2) / sqrt(2 pi))
func.func @gelu_backward(%x: !data loc("x"), %dy: !data loc("dy")) -> (!data {jax.result_info = "dx"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %half = stablehlo.constant dense<0.5> : tensor<f32>
  %minus_half = stablehlo.constant dense<-0.5> : tensor<f32>
  %minus_root_half = stablehlo.constant dense<-0.707106781> : tensor<f32>
  %peak = stablehlo.constant dense<0.39894228> : tensor<f32>  // 1 / sqrt(2 pi)
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %scaled = chlo.broadcast_multiply %wide, %minus_root_half : (!matrix, tensor<f32>) -> !matrix
  %erfc = chlo.erfc %scaled : !matrix -> !matrix
  %share = chlo.broadcast_multiply %erfc, %half : (!matrix, tensor<f32>) -> !matrix
  %square = stablehlo.multiply %wide, %wide : !matrix
  %exponent = chlo.broadcast_multiply %square, %minus_half : (!matrix, tensor<f32>) -> !matrix
  %bell = stablehlo.exponential %exponent : !matrix
  %density = chlo.broadcast_multiply %bell, %peak : (!matrix, tensor<f32>) -> !matrix
  %gain = stablehlo.multiply %wide, %density : !matrix
  %derivative = stablehlo.add %share, %gain : !matrix
  %wide_dy = stablehlo.convert %dy : (!data) -> !matrix
  %dx = stablehlo.multiply %derivative, %wide_dy : !matrix
  %result = stablehlo.convert %dx : (!matrix) -> !data
  return %result : !data
}

// y = x/2 * (1 + tanh(u)), where u = sqrt(2/pi) * (x + 0.044715 x^3). That is x * logistic(2u), which does not cancel.
func.func @gelu_tanh(%x: !data loc("x")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %wide = stablehlo.convert %x : (!data) -> !matrix
  %share, %rate = call @tanh_share(%wide) : (!matrix) -> (!matrix, !matrix)
  %y = stablehlo.multiply %wide, %share : !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// dx = dy * (share + x * share * (1 - share) * rate)
func.func @gelu_tanh_backward(%x: !data loc("x"), %dy: !data loc("dy")) -> (!data {jax.result_info = "dx"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %share, %rate = call @tanh_share(%wide) : (!matrix) -> (!matrix, !matrix)
  %rest = chlo.broadcast_subtract %one, %share : (tensor<f32>, !matrix) -> !matrix
  %spread = stablehlo.multiply %share, %rest : !matrix
  %density = stablehlo.multiply %spread, %rate : !matrix
  %gain = stablehlo.multiply %wide, %density : !matrix
  %derivative = stablehlo.add %share, %gain : !matrix
  %wide_dy = stablehlo.convert %dy : (!data) -> !matrix
  %dx = stablehlo.multiply %derivative, %wide_dy : !matrix
  %result = stablehlo.convert %dx : (!matrix) -> !data
  return %result : !data
}

// Gives share = logistic(2u), and rate, which is the derivative of 2u.
func.func private @tanh_share(%x: !matrix) -> (!matrix, !matrix) {
  %linear = stablehlo.constant dense<1.59576912> : tensor<f32>   // 2 sqrt(2/pi)
  %cubic = stablehlo.constant dense<0.0713548163> : tensor<f32>  // 0.044715 times that
  %square = stablehlo.multiply %x, %x : !matrix
  %bend = chlo.broadcast_multiply %square, %cubic : (!matrix, tensor<f32>) -> !matrix
  %slope = chlo.broadcast_add %bend, %linear : (!matrix, tensor<f32>) -> !matrix
  %twice_u = stablehlo.multiply %x, %slope : !matrix
  %share = stablehlo.logistic %twice_u : !matrix
  %twice_bend = stablehlo.add %bend, %bend : !matrix
  %rate = stablehlo.add %slope, %twice_bend : !matrix
  return %share, %rate : !matrix, !matrix
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
