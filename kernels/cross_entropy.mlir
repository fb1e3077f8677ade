// The cross-entropy of each row of logits with its label: loss = log(sum(exp(logits))) - logits[label]
// A negative label marks a row to ignore, whose loss is 0. A label past the last class gives NaN.

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!matrix = tensor<?x?xf32>
!per_row = tensor<?xf32>
!labels = tensor<?xi32>
!flags = tensor<?xi1>

func.func @cross_entropy(%logits: !data loc("logits"), %labels: !labels loc("labels"))
    -> (!per_row {jax.result_info = "loss"}) {
  %rows = stablehlo.get_dimension_size %logits, dim = 0 : (!data) -> tensor<i32>
  %classes = stablehlo.get_dimension_size %logits, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %classes) : (tensor<i32>, tensor<i32>) -> ()
  %first = stablehlo.constant dense<0> : tensor<i32>
  %has_class = stablehlo.compare GT, %classes, %first : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%has_class) {has_side_effect = true} : (tensor<i1>) -> ()

  // Subtracting the row's maximum keeps the exponentials from overflowing.
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus_infinity = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %wide = stablehlo.convert %logits : (!data) -> !matrix
  %max = stablehlo.reduce(%wide init: %minus_infinity) applies stablehlo.maximum across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %shifted = chlo.broadcast_subtract %wide, %max {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %exp = stablehlo.exponential %shifted : !matrix
  %sum = stablehlo.reduce(%exp init: %zero) applies stablehlo.add across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %log_sum = stablehlo.log %sum : !per_row

  // A gather clamps its index, so no label reads outside its row.
  %chosen = "stablehlo.gather"(%wide, %labels) {
    dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0],
                                          start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1>
  } : (!matrix, !labels) -> !per_row
  %gap = stablehlo.subtract %max, %chosen : !per_row
  %loss = stablehlo.add %gap, %log_sum : !per_row

  %nan = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  %ignored = chlo.broadcast_compare %labels, %first {comparison_direction = #chlo<comparison_direction LT>} : (!labels, tensor<i32>) -> !flags
  %invalid = chlo.broadcast_compare %labels, %classes {comparison_direction = #chlo<comparison_direction GE>} : (!labels, tensor<i32>) -> !flags
  %checked = chlo.broadcast_select %invalid, %nan, %loss : (!flags, tensor<f32>, !per_row) -> !per_row
  %result = chlo.broadcast_select %ignored, %zero, %checked : (!flags, tensor<f32>, !per_row) -> !per_row
  return %result : !per_row
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"},
                              %classes: tensor<i32> {jax.global_constant = "classes"}) {
  return
}
