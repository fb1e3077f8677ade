// x + scale(-x), with a custom call between two compiled kernels.
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.negate %x : tensor<4xf32>
  %1 = stablehlo.custom_call @scale(%0) {api_version = 4 : i32, backend_config = {factor = 3.0 : f32}}
      : (tensor<4xf32>) -> tensor<4xf32>
  %2 = stablehlo.add %1, %x : tensor<4xf32>
  return %2 : tensor<4xf32>
}
