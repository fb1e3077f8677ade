#include "tests/sim/ptx/module.h"

#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "tests/sim/error.h"
#include "tests/sim/ptx/function.h"

namespace kcall::sim {
namespace {

constexpr size_t kMaxConstantBytes = 64 << 10;

class ModuleParser {
 public:
  ModuleParser(std::string_view text, const ModuleHost& host)
      : tokens_(Tokenize(text)), cursor_(tokens_.data()), host_(host) {}

  PtxModule Parse() && {
    Version();
    Target();
    cursor_.Expect(".address_size");
    cursor_.Expect("64");
    while (cursor_.Peek().kind != Token::kEnd) Definition();

    for (Kernel& kernel : module_.kernels) {
      Function& function = symbols_.functions.at(kernel.name);
      DecodeFunction(function, symbols_, kernel);
      if (kernel.parameter_bytes > max_parameter_bytes_) {
        Reject(function.body->line,
               "too many bytes of parameters for this .version");
      }
    }
    for (auto& [name, function] : symbols_.functions) {
      if (function.decoded) continue;
      Kernel discarded;
      DecodeFunction(function, symbols_, discarded);
    }
    return std::move(module_);
  }

 private:
  void Version() {
    cursor_.Expect(".version");
    const Literal literal = cursor_.ExpectLiteral();
    const double version = std::round(std::bit_cast<double>(literal.bits) * 10);
    Require(version <= host_.newest_ptx_version,
            CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    max_parameter_bytes_ = version >= 81 ? 32764 : 4352;
  }

  // PTX runs on later devices too, but not with a suffix: `a` ties it to one
  // compute capability, and `f` to one major version.
  void Target() {
    cursor_.Expect(".target");
    const std::string_view name = cursor_.Peek().text;
    if (!name.starts_with("sm_")) cursor_.Unexpected("sm_NN");
    std::from_chars(name.data() + 3, name.data() + name.size(), module_.target);
    cursor_.SkipLine();
    const int device = host_.compute_capability;
    const bool runs =
        module_.target <= device &&
        (!name.ends_with('a') || module_.target == device) &&
        (!name.ends_with('f') || module_.target / 10 == device / 10);
    Require(runs, CUDA_ERROR_NO_BINARY_FOR_GPU);
  }

  void Definition() {
    if (cursor_.At(".file")) return cursor_.SkipLine();
    if (cursor_.At(".pragma")) return cursor_.SkipPast(";");
    if (cursor_.Accept(".section")) {
      cursor_.Next();
      return cursor_.SkipBraces();
    }
    for (const char* linkage : {".visible", ".extern", ".weak", ".common"}) {
      cursor_.Accept(linkage);
    }
    if (cursor_.Accept(".entry")) return DefineFunction(/*is_kernel=*/true);
    if (cursor_.Accept(".func")) return DefineFunction(/*is_kernel=*/false);
    if (cursor_.Accept(".global")) return DefineVariable(Space::kGlobal);
    if (cursor_.Accept(".const")) return DefineVariable(Space::kConst);
    if (cursor_.Accept(".shared")) return DefineVariable(Space::kShared);
    cursor_.Unexpected("a function or a variable");
  }

  void DefineVariable(Space space) {
    Variable variable = {space, 0, ParseDeclaration(cursor_)};
    const Declaration& declaration = variable.declaration;
    if (space != Space::kShared) {
      std::vector<uint8_t> bytes;
      if (cursor_.Accept("=")) bytes = Initializer(declaration.type);
      if (declaration.size != 0 && bytes.size() > declaration.size) {
        Reject(declaration.line, "too many values");
      }
      if (declaration.size != 0) bytes.resize(declaration.size);
      variable.address =
          host_.define_variable(declaration.name, bytes, declaration.alignment);
      if (space == Space::kConst) constant_bytes_ += bytes.size();
      if (constant_bytes_ > kMaxConstantBytes) {
        Reject(declaration.line, "more than 64 KB of constant memory");
      }
    }
    cursor_.Expect(";");
    symbols_.variables[declaration.name] = variable;
  }

  std::vector<uint8_t> Initializer(Type type) {
    std::vector<uint8_t> bytes;
    do {
      while (cursor_.Accept("{")) continue;
      const uint64_t value = InitialValue(type);
      const auto* begin = reinterpret_cast<const uint8_t*>(&value);
      bytes.insert(bytes.end(), begin, begin + type.bits / 8);
      while (cursor_.Accept("}")) continue;
    } while (cursor_.Accept(","));
    return bytes;
  }

  // A number, an address, or one byte of an address as in `0xff00(name)`.
  uint64_t InitialValue(Type type) {
    if (!cursor_.AtLiteral()) return InitialAddress();
    const uint64_t value = LiteralBits(cursor_.ExpectLiteral(), type);
    if (value == 0 || !cursor_.Accept("(")) return value;
    const uint64_t address = InitialAddress();
    cursor_.Expect(")");
    return (address & value) >> std::countr_zero(value);
  }

  uint64_t InitialAddress() {
    const bool generic = cursor_.Accept("generic");
    if (generic) cursor_.Expect("(");
    const auto found = symbols_.variables.find(cursor_.Peek().text);
    if (found == symbols_.variables.end()) cursor_.Unexpected("a variable");
    cursor_.Next();
    if (generic) cursor_.Expect(")");
    return found->second.address +
           (cursor_.Accept("+") ? cursor_.ExpectInteger() : 0);
  }

  void DefineFunction(bool is_kernel) {
    Function function = {.is_kernel = is_kernel};
    if (!is_kernel) function.results = Parameters();
    const uint32_t line = cursor_.Peek().line;
    const std::string_view name = cursor_.ExpectWord();
    function.parameters = Parameters();
    Kernel kernel = {.name = std::string(name)};
    while (cursor_.AtDirective()) Attribute(kernel);
    if (cursor_.Accept(";")) return;

    function.body = cursor_.position();
    cursor_.SkipBraces();
    if (!symbols_.functions.emplace(name, std::move(function)).second) {
      Reject(line, Quoted(name) + " is defined twice");
    }
    if (is_kernel) module_.kernels.push_back(std::move(kernel));
  }

  std::vector<Declaration> Parameters() {
    std::vector<Declaration> parameters;
    if (!cursor_.Accept("(")) return parameters;
    while (!cursor_.Accept(")")) {
      if (!parameters.empty()) cursor_.Expect(",");
      cursor_.Expect(".param");
      parameters.push_back(ParseDeclaration(cursor_));
    }
    return parameters;
  }

  void Attribute(Kernel& kernel) {
    const Token& token = cursor_.Next();
    const std::string_view name = token.text;
    if (name == ".maxntid") {
      kernel.max_block = Dimensions();
    } else if (name == ".reqntid") {
      kernel.required_block = Dimensions();
    } else if (name == ".reqnctapercluster") {
      kernel.required_cluster = Dimensions();
    } else if (name == ".maxclusterrank") {
      kernel.max_cluster_blocks = cursor_.ExpectInteger();
    } else if (name == ".explicitcluster") {
      kernel.needs_cluster = true;
    } else if (name == ".minnctapersm" || name == ".maxnreg") {
      cursor_.ExpectInteger();
    } else if (name == ".pragma") {
      cursor_.SkipPast(";");
    } else if (name != ".noreturn") {
      Reject(token.line, "unknown directive " + Quoted(name));
    }
  }

  Dim3 Dimensions() {
    Dim3 size = {1, 1, 1};
    int axis = 0;
    do {
      size[axis++] = cursor_.ExpectInteger();
    } while (axis < 3 && cursor_.Accept(","));
    return size;
  }

  const std::vector<Token> tokens_;
  Cursor cursor_;
  const ModuleHost& host_;
  Symbols symbols_;
  PtxModule module_;
  size_t constant_bytes_ = 0;
  uint32_t max_parameter_bytes_ = 0;
};

}  // namespace

PtxModule ParseModule(std::string_view text, const ModuleHost& host) {
  return ModuleParser(text, host).Parse();
}

}  // namespace kcall::sim
