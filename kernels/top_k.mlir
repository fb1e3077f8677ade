// The k largest elements of each row, from the largest down, and their positions. Among equals, the first comes first.
// A size has to come from a shape, so k is the length of `slots`, whose elements are not read.

!T = f32  // The build also sets this to bf16 and f16.
!data = tensor<?x?x!T>
!positions = tensor<?x?xi32>

func.func @top_k(%x: !data loc("x"), %slots: tensor<?xi8> loc("slots"))
    -> (!data {jax.result_info = "values"}, !positions {jax.result_info = "indices"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  %k = stablehlo.get_dimension_size %slots, dim = 0 : (tensor<?xi8>) -> tensor<i32>
  call @name_sizes(%rows, %n, %k) : (tensor<i32>, tensor<i32>, tensor<i32>) -> ()

  %values, %indices = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %k) : (!data, tensor<i32>) -> (!data, !positions)
  return %values, %indices : !data, !positions
}

// dx is dvalues at the positions that top_k chose, and 0 elsewhere.
func.func @top_k_backward(%x: !data loc("x"), %slots: tensor<?xi8> loc("slots"), %dvalues: !data loc("dvalues"))
    -> (!data {jax.result_info = "dx"}) {
  %rows = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> tensor<i32>
  %n = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> tensor<i32>
  %k = stablehlo.get_dimension_size %slots, dim = 0 : (tensor<?xi8>) -> tensor<i32>
  call @name_sizes(%rows, %n, %k) : (tensor<i32>, tensor<i32>, tensor<i32>) -> ()
  %height = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %width = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
  %shape = stablehlo.concatenate %height, %width, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>

  %values, %indices = stablehlo.custom_call @stablehlo.dynamic_top_k(%x, %k) : (!data, tensor<i32>) -> (!data, !positions)
  %zero = stablehlo.constant dense<0.0> : tensor<!T>
  %zeros = stablehlo.dynamic_broadcast_in_dim %zero, %shape, dims = [] : (tensor<!T>, tensor<2xi32>) -> !data
  %dx = "stablehlo.scatter"(%zeros, %indices, %dvalues) <{
    scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [1], input_batching_dims = [0],
        scatter_indices_batching_dims = [0], scatter_dims_to_operand_dims = [1], index_vector_dim = 2>,
    unique_indices = true}> ({
  ^bb0(%old: tensor<!T>, %new: tensor<!T>):
    stablehlo.return %new : tensor<!T>
  }) : (!data, !positions, !data) -> !data
  return %dx : !data
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"}, %n: tensor<i32> {jax.global_constant = "n"},
                              %k: tensor<i32> {jax.global_constant = "k"}) {
  return
}
