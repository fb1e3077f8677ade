#include "compiler/import/hlo/shapes.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "compiler/import/limits.h"

namespace kcall::hlo {
namespace {

std::optional<DType> ElementType(absl::string_view name) {
  if (name == "pred") return DType::kBool;
  if (absl::StartsWith(name, "s")) {
    return DTypeNamed(absl::StrCat("i", name.substr(1)));
  }
  // The rest differ from kcall's names only in case.
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (dtype != DType::kBool && !IsSigned(dtype) &&
        absl::EqualsIgnoreCase(name, Name(dtype))) {
      return dtype;
    }
  }
  return std::nullopt;
}

Integers RowMajor(size_t rank) {
  Integers axes(rank);
  std::iota(axes.rbegin(), axes.rend(), 0);
  return axes;
}

// After a computation's result, a brace opens the body, which starts with a
// name.
bool IsLayoutNext(Cursor cursor) {
  if (!cursor.Take("{")) return false;
  const char next = cursor.Peek();
  return absl::ascii_isdigit(next) || next == ':' || next == '}';
}

// What follows the colon in {1,0:T(8,128)E(4)S(1)}.
void ReadLayoutDetails(Cursor& cursor, Layout& layout) {
  while (cursor.ok() && cursor.Peek() != '}') {
    if (cursor.Take("E(")) {
      layout.element_bits = cursor.Integer();
      cursor.Expect(")");
    } else if (cursor.Take("S(")) {  // A memory space.
      cursor.Integer();
      cursor.Expect(")");
    } else {
      layout.is_tiled = true;
      cursor.Value();
    }
  }
}

Layout ReadLayout(Cursor& cursor, size_t rank) {
  if (!IsLayoutNext(cursor)) return {RowMajor(rank)};
  Layout layout;
  cursor.Expect("{");
  if (absl::ascii_isdigit(cursor.Peek())) {
    do {
      layout.minor_to_major.push_back(cursor.Integer());
    } while (cursor.Take(","));
  }
  if (cursor.Take(":")) ReadLayoutDetails(cursor, layout);
  Integers sorted = layout.minor_to_major;
  std::ranges::sort(sorted, std::greater());
  if (sorted != RowMajor(rank)) {
    cursor.Fail("a layout must name each of its shape's ", rank,
                " dimensions once");
  }
  cursor.Expect("}");
  return layout;
}

Shape ReadArray(Cursor& cursor) {
  const absl::string_view element = cursor.Word();
  if (element.empty()) cursor.FailExpecting("a shape");
  Integers dims;
  bool is_dynamic = false;
  cursor.List("[]", [&] {
    const bool is_unbounded = cursor.Take("?");
    is_dynamic |= is_unbounded || cursor.Take("<=");
    if (cursor.Peek() == '-') cursor.Fail("a dimension cannot be negative");
    dims.push_back(is_unbounded ? 0 : cursor.Integer());
  });
  Shape shape{nullptr, ReadLayout(cursor, dims.size())};
  if (element == "token") {
    shape.type = syntax::TupleOf({});
  } else if (is_dynamic) {
    shape.type = syntax::UnsupportedType(
        "a dynamic dimension in HLO; for symbolic shapes, give StableHLO");
  } else if (const std::optional<DType> dtype = ElementType(element)) {
    shape.type = syntax::TensorOf(*dtype, dims);
  } else {
    shape.type = syntax::UnsupportedType(element);
  }
  return shape;
}

void AppendArrays(const Shape& shape, std::vector<const Shape*>& arrays) {
  if (shape.type->tensor) arrays.push_back(&shape);
  for (const Shape& element : shape.elements) AppendArrays(element, arrays);
}

}  // namespace

bool IsShapeNext(Cursor cursor) {
  return cursor.Peek() == '(' ||
         (!cursor.Word().empty() && cursor.Peek() == '[');
}

Shape ReadShape(Cursor& cursor) {
  if (cursor.tokens() > kMaxTokens) {
    cursor.Fail("the text has more than ", kMaxTokens, " tokens");
  }
  if (cursor.Peek() != '(') return ReadArray(cursor);
  Shape tuple;
  std::vector<syntax::TypePtr> types;
  cursor.List("()", [&] {
    tuple.elements.push_back(ReadShape(cursor));
    types.push_back(tuple.elements.back().type);
  });
  tuple.type = syntax::TupleOf(std::move(types));
  return tuple;
}

Integers Dims(const syntax::Type& type) {
  Integers dims;
  for (const Expr& dim : type.tensor->dims) dims.push_back(dim.constant());
  return dims;
}

std::vector<const Shape*> Arrays(const Shape& shape) {
  std::vector<const Shape*> arrays;
  AppendArrays(shape, arrays);
  return arrays;
}

std::vector<Alias> ReadAliases(Cursor& cursor, const Shape& result,
                               const std::vector<const Shape*>& operands) {
  Integers firsts = {0};
  for (const Shape* operand : operands) {
    firsts.push_back(firsts.back() + operand->type->tensor_count);
  }
  std::vector<Alias> aliases;
  cursor.List("{}", [&] {
    const auto written = result.type->PartAt(cursor.Integers("{}"));
    cursor.Expect(":");
    cursor.Expect("(");
    const int64_t number = cursor.Integer();
    cursor.Expect(",");
    const Integers path = cursor.Integers("{}");
    if (cursor.Take(",")) cursor.Name();
    cursor.Expect(")");
    const auto read = number >= 0 && number < operands.size()
                          ? operands[number]->type->PartAt(path)
                          : std::nullopt;
    if (!written || !read) return cursor.Fail("an alias names no array");
    if (written->type->tensor_count == 0 || read->type->tensor_count == 0) {
      return;
    }
    aliases.push_back({.result = written->position,
                       .operand = firsts[number] + read->position});
  });
  return aliases;
}

}  // namespace kcall::hlo
