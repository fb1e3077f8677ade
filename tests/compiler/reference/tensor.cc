#include "tests/compiler/reference/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace kcall::reference {
namespace {

struct Layout {
  int exponent_bits;
  int fraction_bits;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t top_exponent() const { return (1 << exponent_bits) - 1; }
  uint64_t fraction_mask() const { return (uint64_t{1} << fraction_bits) - 1; }
};

Layout LayoutOf(DType dtype) {
  switch (ComponentType(dtype)) {
    case DType::kF8E4M3FN:
      return {4, 3};
    case DType::kF8E5M2:
      return {5, 2};
    case DType::kF16:
      return {5, 10};
    case DType::kBF16:
      return {8, 7};
    case DType::kF32:
      return {8, 23};
    default:
      return {11, 52};
  }
}

Real Decode(DType dtype, uint64_t bits) {
  if (!IsFloat(dtype)) {
    return dtype == DType::kBool ? bits : WrapToInteger(dtype, bits);
  }
  const Layout layout = LayoutOf(dtype);
  const uint64_t fraction = bits & layout.fraction_mask();
  const int exponent = (bits >> layout.fraction_bits) & layout.top_exponent();
  const Real significand =
      std::ldexp(Real(fraction), -layout.fraction_bits) + (exponent != 0);
  Real value = std::ldexp(significand, std::max(exponent, 1) - layout.bias());
  if (value > LargestFinite(dtype)) value = fraction == 0 ? INFINITY : NAN;
  return bits >> (BitWidth(dtype) - 1) ? -value : value;
}

uint64_t Encode(DType dtype, Real value) {
  if (!IsFloat(dtype)) return static_cast<__int128>(value);
  const Layout layout = LayoutOf(dtype);
  const Real magnitude = std::abs(value);
  uint64_t exponent = layout.top_exponent();
  uint64_t fraction = std::isnan(value) ? layout.fraction_mask() : 0;
  if (std::isfinite(value)) {
    fraction = magnitude / UnitInTheLastPlace(dtype, value);
    const bool is_normal = fraction > layout.fraction_mask();
    exponent = is_normal ? std::ilogb(magnitude) + layout.bias() : 0;
  }
  return uint64_t{std::signbit(value)} << (BitWidth(dtype) - 1) |
         exponent << layout.fraction_bits | (fraction & layout.fraction_mask());
}

int64_t Count(const Ints& dims) {
  int64_t count = 1;
  for (int64_t dim : dims) count *= dim;
  return count;
}

bool Allows(Real want, Real slack, Real got) {
  if (slack == kAnything) return true;
  if (std::isnan(want)) return std::isnan(got);
  if (slack > 0) return got == want || std::abs(got - want) <= slack;
  return got == want && std::signbit(got) == std::signbit(want);
}

std::string Text(DType dtype, const Element& e) {
  return IsComplex(dtype) ? absl::StrFormat("%.20g%+.20gi", e.re, e.im)
                          : absl::StrFormat("%.20g", e.re);
}

}  // namespace

Real LargestFinite(DType dtype) {
  if (dtype == DType::kF8E4M3FN) return 448;
  const Layout layout = LayoutOf(dtype);
  return std::ldexp(2 - std::ldexp(1.0L, -layout.fraction_bits), layout.bias());
}

Real UnitInTheLastPlace(DType dtype, Real value) {
  const Layout layout = LayoutOf(dtype);
  const Real smallest_normal = std::ldexp(1.0L, 1 - layout.bias());
  const int exponent = std::ilogb(std::max(std::abs(value), smallest_normal));
  return std::ldexp(1.0L, exponent - layout.fraction_bits);
}

Real RoundToFloat(DType dtype, Real value) {
  if (std::isfinite(value)) {
    const Real unit = UnitInTheLastPlace(dtype, value);
    value = std::nearbyint(value / unit) * unit;
  }
  if (!(std::abs(value) > LargestFinite(dtype))) return value;
  return dtype == DType::kF8E4M3FN ? NAN : value * INFINITY;
}

Real WrapToInteger(DType dtype, __int128 value) {
  const __int128 modulus = __int128{1} << BitWidth(dtype);
  value &= modulus - 1;
  return IsSigned(dtype) && value >= modulus / 2 ? value - modulus : value;
}

void ForEachIndex(const Ints& dims,
                  absl::FunctionRef<void(const Ints&)> visit) {
  Ints index(dims.size());
  for (int64_t left = Count(dims); left > 0; --left) {
    visit(index);
    for (size_t axis = dims.size(); axis-- > 0;) {
      if (++index[axis] < dims[axis]) break;
      index[axis] = 0;
    }
  }
}

Tensor::Tensor(DType dtype, Ints dims, Element fill)
    : dtype(dtype), dims(std::move(dims)), elements(Count(this->dims), fill) {}

Tensor Tensor::FromBytes(DType dtype, Ints dims, absl::string_view bytes) {
  Tensor tensor(dtype, std::move(dims));
  if (bytes.size() != tensor.elements.size() * ByteWidth(dtype)) {
    throw std::length_error("the bytes do not fit the shape");
  }
  const DType part = ComponentType(dtype);
  const auto take = [&] {
    uint64_t bits = 0;
    std::memcpy(&bits, bytes.data(), ByteWidth(part));
    bytes.remove_prefix(ByteWidth(part));
    return Decode(part, bits);
  };
  for (Element& element : tensor.elements) {
    element.re = take();
    if (IsComplex(dtype)) element.im = take();
  }
  return tensor;
}

std::string Tensor::ToBytes() const {
  std::string bytes;
  const DType part = ComponentType(dtype);
  const auto put = [&](Real value) {
    const uint64_t bits = Encode(part, value);
    bytes.append(reinterpret_cast<const char*>(&bits), ByteWidth(part));
  };
  for (const Element& element : elements) {
    put(element.re);
    if (IsComplex(dtype)) put(element.im);
  }
  return bytes;
}

bool Tensor::Contains(const Ints& index) const {
  for (int axis = 0; axis < rank(); ++axis) {
    if (index.at(axis) < 0 || index[axis] >= dims[axis]) return false;
  }
  return index.size() == dims.size();
}

const Element& Tensor::operator[](const Ints& index) const {
  if (!Contains(index)) throw std::out_of_range("an index is outside a tensor");
  int64_t position = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    position = position * dims[axis] + index[axis];
  }
  return elements[position];
}

Element& Tensor::operator[](const Ints& index) {
  return const_cast<Element&>(std::as_const(*this)[index]);
}

std::string Mismatch(absl::string_view bytes, const Tensor& want) {
  if (bytes.size() != want.elements.size() * ByteWidth(want.dtype)) {
    return absl::StrCat("got ", bytes.size(), " bytes for ", Name(want.dtype),
                        "[", absl::StrJoin(want.dims, ","), "]");
  }
  const Tensor got = Tensor::FromBytes(want.dtype, want.dims, bytes);
  std::string first;
  int64_t wrong = 0;
  ForEachIndex(want.dims, [&](const Ints& index) {
    const Element& w = want[index];
    const Element& g = got[index];
    if (Allows(w.re, w.slack, g.re) && Allows(w.im, w.slack, g.im)) return;
    if (wrong++ > 0) return;
    first = absl::StrFormat("at [%s] got %s, want %s within %g",
                            absl::StrJoin(index, ","), Text(want.dtype, g),
                            Text(want.dtype, w), w.slack);
  });
  if (wrong == 0) return "";
  return absl::StrCat(wrong, " of ", want.elements.size(), " differ; ", first);
}

}  // namespace kcall::reference
