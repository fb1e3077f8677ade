// GELU, exactly and in its tanh approximation.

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

// y = x/2 * (1 + tanh(u)), where u = sqrt(2/pi) * (x + 0.044715 x^3). That is x * logistic(2u), which does not cancel.
func.func @gelu_tanh(%x: !data loc("x")) -> (!data {jax.result_info = "y"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %n) : (tensor<i32>, tensor<i32>) -> ()

  %linear = stablehlo.constant dense<1.59576912> : tensor<f32>   // 2 sqrt(2/pi)
  %cubic = stablehlo.constant dense<0.0713548163> : tensor<f32>  // 0.044715 times that
  %wide = stablehlo.convert %x : (!data) -> !matrix
  %square = stablehlo.multiply %wide, %wide : !matrix
  %bend = chlo.broadcast_multiply %square, %cubic : (!matrix, tensor<f32>) -> !matrix
  %slope = chlo.broadcast_add %bend, %linear : (!matrix, tensor<f32>) -> !matrix
  %twice_u = stablehlo.multiply %wide, %slope : !matrix
  %share = stablehlo.logistic %twice_u : !matrix
  %y = stablehlo.multiply %wide, %share : !matrix
  %result = stablehlo.convert %y : (!matrix) -> !data
  return %result : !data
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"}) {
  return
}
