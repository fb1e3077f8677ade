// Rotary position embedding of x[batch, positions, heads, 2*pairs] by cos and sin[positions, pairs], and its backward pass.
// Element i of a head turns with element i + pairs. If a head's halves are (a, b), they become
//   (a, b) * cos + (-b, a) * sin

!T = f32  // The build also sets this to bf16 and f16. Arithmetic stays in f32.
!data = tensor<?x?x?x?x!T>
!split = tensor<?x?x?x2x?x!T>
!halves = tensor<?x?x?x2x?xf32>
!table = tensor<?x?xf32>
!size = tensor<i32>
!entry = tensor<1xi32>

func.func @rope(%x: !data loc("x"), %cos: !table loc("cos"), %sin: !table loc("sin"))
    -> (!data {jax.result_info = "y"}) {
  %batch = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> !size
  %positions = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> !size
  %heads = stablehlo.get_dimension_size %x, dim = 2 : (!data) -> !size
  %width = stablehlo.get_dimension_size %x, dim = 3 : (!data) -> !size
  %pairs = stablehlo.get_dimension_size %cos, dim = 1 : (!table) -> !size
  call @check_width(%width, %pairs) : (!size, !size) -> ()
  %split_shape, %whole_shape = call @shapes(%batch, %positions, %heads, %pairs)
      : (!size, !size, !size, !size) -> (tensor<5xi32>, tensor<4xi32>)

  %ab, %turned = call @halves(%x, %split_shape) : (!data, tensor<5xi32>) -> (!halves, !halves)
  %by_cos = chlo.broadcast_multiply %ab, %cos {broadcast_dimensions = array<i64: 1, 4>} : (!halves, !table) -> !halves
  %by_sin = chlo.broadcast_multiply %turned, %sin {broadcast_dimensions = array<i64: 1, 4>} : (!halves, !table) -> !halves
  %y = stablehlo.add %by_cos, %by_sin : !halves
  %narrow = stablehlo.convert %y : (!halves) -> !split
  %result = stablehlo.dynamic_reshape %narrow, %whole_shape : (!split, tensor<4xi32>) -> !data
  return %result : !data
}

// dx is dy turned the other way. The tables' gradients are sums over the batch, the heads and the halves.
func.func @rope_backward(%x: !data loc("x"), %cos: !table loc("cos"), %sin: !table loc("sin"), %dy: !data loc("dy"))
    -> (!data {jax.result_info = "dx"}, !table {jax.result_info = "dcos"}, !table {jax.result_info = "dsin"}) {
  %batch = stablehlo.get_dimension_size %x, dim = 0 : (!data) -> !size
  %positions = stablehlo.get_dimension_size %x, dim = 1 : (!data) -> !size
  %heads = stablehlo.get_dimension_size %x, dim = 2 : (!data) -> !size
  %width = stablehlo.get_dimension_size %x, dim = 3 : (!data) -> !size
  %pairs = stablehlo.get_dimension_size %cos, dim = 1 : (!table) -> !size
  call @check_width(%width, %pairs) : (!size, !size) -> ()
  %split_shape, %whole_shape = call @shapes(%batch, %positions, %heads, %pairs)
      : (!size, !size, !size, !size) -> (tensor<5xi32>, tensor<4xi32>)

  // From this op, the compiler learns that the two must have one shape.
  %unused = stablehlo.add %x, %dy : !data
  %ab, %turned = call @halves(%x, %split_shape) : (!data, tensor<5xi32>) -> (!halves, !halves)
  %dab, %dturned = call @halves(%dy, %split_shape) : (!data, tensor<5xi32>) -> (!halves, !halves)
  %by_cos = chlo.broadcast_multiply %dab, %cos {broadcast_dimensions = array<i64: 1, 4>} : (!halves, !table) -> !halves
  %by_sin = chlo.broadcast_multiply %dturned, %sin {broadcast_dimensions = array<i64: 1, 4>} : (!halves, !table) -> !halves
  %wide_dx = stablehlo.subtract %by_cos, %by_sin : !halves
  %narrow = stablehlo.convert %wide_dx : (!halves) -> !split
  %dx = stablehlo.dynamic_reshape %narrow, %whole_shape : (!split, tensor<4xi32>) -> !data

  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %along = stablehlo.multiply %ab, %dab : !halves
  %across = stablehlo.multiply %turned, %dab : !halves
  %dcos = stablehlo.reduce(%along init: %zero) applies stablehlo.add across dimensions = [0, 2, 3] : (!halves, tensor<f32>) -> !table
  %dsin = stablehlo.reduce(%across init: %zero) applies stablehlo.add across dimensions = [0, 2, 3] : (!halves, tensor<f32>) -> !table
  return %dx, %dcos, %dsin : !data, !table, !table
}

// Gives (a, b) and (-b, a). Reversing an axis of two, unlike slicing and concatenating, keeps every load a whole vector.
func.func private @halves(%x: !data, %split_shape: tensor<5xi32>) -> (!halves, !halves) {
  %split = stablehlo.dynamic_reshape %x, %split_shape : (!data, tensor<5xi32>) -> !split
  %ab = stablehlo.convert %split : (!split) -> !halves
  %ba = stablehlo.reverse %ab, dims = [3] : !halves
  %signs = stablehlo.constant dense<[-1.0, 1.0]> : tensor<2xf32>
  %turned = chlo.broadcast_multiply %ba, %signs {broadcast_dimensions = array<i64: 3>} : (!halves, tensor<2xf32>) -> !halves
  return %ab, %turned : !halves, !halves
}

// An assertion declares what no op implies.
func.func private @check_width(%width: !size, %pairs: !size) {
  %paired = stablehlo.add %pairs, %pairs : !size
  %fits = stablehlo.compare EQ, %width, %paired : (!size, !size) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%fits) {has_side_effect = true} : (tensor<i1>) -> ()
  return
}

// The signature and the errors call the dimensions by these names.
func.func private @shapes(%batch: !size {jax.global_constant = "batch"},
                          %positions: !size {jax.global_constant = "positions"},
                          %heads: !size {jax.global_constant = "heads"},
                          %pairs: !size {jax.global_constant = "pairs"}) -> (tensor<5xi32>, tensor<4xi32>) {
  %0 = stablehlo.reshape %batch : (!size) -> !entry
  %1 = stablehlo.reshape %positions : (!size) -> !entry
  %2 = stablehlo.reshape %heads : (!size) -> !entry
  %half = stablehlo.reshape %pairs : (!size) -> !entry
  %two = stablehlo.constant dense<2> : !entry
  %whole = stablehlo.multiply %two, %half : !entry
  %split_shape = stablehlo.concatenate %0, %1, %2, %two, %half, dim = 0 : (!entry, !entry, !entry, !entry, !entry) -> tensor<5xi32>
  %whole_shape = stablehlo.concatenate %0, %1, %2, %whole, dim = 0 : (!entry, !entry, !entry, !entry) -> tensor<4xi32>
  return %split_shape, %whole_shape : tensor<5xi32>, tensor<4xi32>
}
