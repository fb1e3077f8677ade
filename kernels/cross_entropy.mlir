// The cross-entropy of each row of logits with its label: loss = log(sum(exp(logits))) - logits[label]
// A negative label marks a row to ignore, whose loss is 0. A label past the last class gives NaN.
// The backward pass gives such rows a gradient of 0 and of NaN.

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x!T>
!matrix = tensor<?x?xf32>
!per_row = tensor<?xf32>
!labels = tensor<?xi32>
!flags = tensor<?xi1>
!places = tensor<?x?xi32>
!mask = tensor<?x?xi1>

func.func @cross_entropy(%logits: !data loc("logits"), %labels: !labels loc("labels"))
    -> (!per_row {jax.result_info = "loss"}) {
  %rows = stablehlo.get_dimension_size %logits, dim = 0 : (!data) -> tensor<i32>
  %classes = stablehlo.get_dimension_size %logits, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %classes) : (tensor<i32>, tensor<i32>) -> ()

  %wide = stablehlo.convert %logits : (!data) -> !matrix
  %max, %exp, %sum = call @exponentials(%wide) : (!matrix) -> (!per_row, !matrix, !per_row)
  %log_sum = stablehlo.log %sum : !per_row

  // A gather clamps its index, so no label reads outside its row.
  %chosen = "stablehlo.gather"(%wide, %labels) {
    dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0],
                                          start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>,
    slice_sizes = array<i64: 1, 1>
  } : (!matrix, !labels) -> !per_row
  %gap = stablehlo.subtract %max, %chosen : !per_row
  %loss = stablehlo.add %gap, %log_sum : !per_row

  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %nan = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  %ignored, %invalid = call @check_labels(%labels, %classes) : (!labels, tensor<i32>) -> (!flags, !flags)
  %checked = chlo.broadcast_select %invalid, %nan, %loss : (!flags, tensor<f32>, !per_row) -> !per_row
  %result = chlo.broadcast_select %ignored, %zero, %checked : (!flags, tensor<f32>, !per_row) -> !per_row
  return %result : !per_row
}

// dlogits = (softmax(logits) - one_hot(label)) * dloss
func.func @cross_entropy_backward(%logits: !data loc("logits"), %labels: !labels loc("labels"),
                                  %dloss: !per_row loc("dloss")) -> (!data {jax.result_info = "dlogits"}) {
  %rows = stablehlo.get_dimension_size %logits, dim = 0 : (!data) -> tensor<i32>
  %classes = stablehlo.get_dimension_size %logits, dim = 1 : (!data) -> tensor<i32>
  call @name_sizes(%rows, %classes) : (tensor<i32>, tensor<i32>) -> ()
  %height = stablehlo.reshape %rows : (tensor<i32>) -> tensor<1xi32>
  %width = stablehlo.reshape %classes : (tensor<i32>) -> tensor<1xi32>
  %shape = stablehlo.concatenate %height, %width, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>

  %one = stablehlo.constant dense<1.0> : tensor<f32>
  %wide = stablehlo.convert %logits : (!data) -> !matrix
  %max, %exp, %sum = call @exponentials(%wide) : (!matrix) -> (!per_row, !matrix, !per_row)
  %scale = chlo.broadcast_divide %one, %sum : (tensor<f32>, !per_row) -> !per_row
  %probabilities = chlo.broadcast_multiply %exp, %scale {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %places = stablehlo.dynamic_iota %shape, dim = 1 : (tensor<2xi32>) -> !places
  %is_label = chlo.broadcast_compare %places, %labels {broadcast_dimensions = array<i64: 0>, comparison_direction = #chlo<comparison_direction EQ>} : (!places, !labels) -> !mask
  %one_hot = stablehlo.convert %is_label : (!mask) -> !matrix
  %excess = stablehlo.subtract %probabilities, %one_hot : !matrix

  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %nan = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  %ignored, %invalid = call @check_labels(%labels, %classes) : (!labels, tensor<i32>) -> (!flags, !flags)
  %weights = chlo.broadcast_select %invalid, %nan, %dloss : (!flags, tensor<f32>, !per_row) -> !per_row
  %weighted = chlo.broadcast_multiply %excess, %weights {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  // A weight of 0 would not do, since an ignored row may hold NaNs.
  %is_ignored = stablehlo.dynamic_broadcast_in_dim %ignored, %shape, dims = [0] : (!flags, tensor<2xi32>) -> !mask
  %gradient = chlo.broadcast_select %is_ignored, %zero, %weighted : (!mask, tensor<f32>, !matrix) -> !matrix
  %result = stablehlo.convert %gradient : (!matrix) -> !data
  return %result : !data
}

// Gives each row's maximum, exp(logits - maximum), which cannot overflow, and each row's sum of that.
func.func private @exponentials(%logits: !matrix) -> (!per_row, !matrix, !per_row) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus_infinity = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %max = stablehlo.reduce(%logits init: %minus_infinity) applies stablehlo.maximum across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  %shifted = chlo.broadcast_subtract %logits, %max {broadcast_dimensions = array<i64: 0>} : (!matrix, !per_row) -> !matrix
  %exp = stablehlo.exponential %shifted : !matrix
  %sum = stablehlo.reduce(%exp init: %zero) applies stablehlo.add across dimensions = [1] : (!matrix, tensor<f32>) -> !per_row
  return %max, %exp, %sum : !per_row, !matrix, !per_row
}

// Gives which rows are ignored, and which have a label past the last class.
func.func private @check_labels(%labels: !labels, %classes: tensor<i32>) -> (!flags, !flags) {
  %first = stablehlo.constant dense<0> : tensor<i32>
  %has_class = stablehlo.compare GT, %classes, %first : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%has_class) {has_side_effect = true} : (tensor<i1>) -> ()
  %ignored = chlo.broadcast_compare %labels, %first {comparison_direction = #chlo<comparison_direction LT>} : (!labels, tensor<i32>) -> !flags
  %invalid = chlo.broadcast_compare %labels, %classes {comparison_direction = #chlo<comparison_direction GE>} : (!labels, tensor<i32>) -> !flags
  return %ignored, %invalid : !flags, !flags
}

// The signature and the errors call the dimensions by these names.
func.func private @name_sizes(%rows: tensor<i32> {jax.global_constant = "rows"},
                              %classes: tensor<i32> {jax.global_constant = "classes"}) {
  return
}
