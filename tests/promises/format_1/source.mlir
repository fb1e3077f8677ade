// What release 0.1 compiled the files beside this one from. They stand for
// users' saved files, and are never made again.

// Its plan has every kind of step and buffer, guarded variants and an assertion.
func.func @sample(%x: tensor<?x8xf32>, %scales: tensor<?xf32>, %index: tensor<i32>, %start: tensor<f32>)
    -> (tensor<?x8xf32>, tensor<8xf32>, tensor<f32>, tensor<?xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %primes = stablehlo.constant dense<[2.0, 3.0, 5.0, 7.0, 11.0, 13.0, 17.0, 19.0]> : tensor<8xf32>
  %row_sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<?x8xf32>, tensor<f32>) -> tensor<?xf32>
  %scaled = stablehlo.multiply %row_sums, %scales : tensor<?xf32>
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?x8xf32>) -> tensor<i32>
  %shape = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %echoed = stablehlo.custom_call @echo(%scaled, %shape) {api_version = 4 : i32,
      indices_of_shape_operands = dense<1> : tensor<1xi64>,
      backend_config = {axes = array<i64: 2, 3>, inner = {by = 0.5 : f32}, label = "kept"}}
      : (tensor<?xf32>, tensor<1xi32>) -> tensor<?xf32>
  %shifted = chlo.broadcast_add %x, %echoed {broadcast_dimensions = array<i64: 0>}
      : (tensor<?x8xf32>, tensor<?xf32>) -> tensor<?x8xf32>
  %column_sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<?x8xf32>, tensor<f32>) -> tensor<8xf32>
  %weighted = stablehlo.multiply %column_sums, %primes : tensor<8xf32>
  %chosen = "stablehlo.case"(%index) ({
    %negated = stablehlo.negate %start : tensor<f32>
    stablehlo.return %negated : tensor<f32>
  }, {
    %doubled = stablehlo.while(%v = %start) : tensor<f32>
    cond {
      %limit = stablehlo.constant dense<100.0> : tensor<f32>
      %is_small = stablehlo.compare LT, %v, %limit : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %is_small : tensor<i1>
    } do {
      %twice = stablehlo.add %v, %v : tensor<f32>
      stablehlo.return %twice : tensor<f32>
    }
    stablehlo.return %doubled : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  return %shifted, %weighted, %chosen, %scales : tensor<?x8xf32>, tensor<8xf32>, tensor<f32>, tensor<?xf32>
}

// Its CPU code calls the C library.
func.func @sine(%x: tensor<?xf64>) -> tensor<?xf64> {
  %0 = stablehlo.sine %x : tensor<?xf64>
  return %0 : tensor<?xf64>
}
