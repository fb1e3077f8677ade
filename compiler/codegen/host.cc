// Kernels for CPUs, as functions of the type CpuKernel.

#include "compiler/codegen/backend.h"
#include "compiler/codegen/emitter.h"
#include "compiler/ir/unhandled.h"
#include "llvm/Analysis/VectorUtils.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicsX86.h"
#include "llvm/IR/PatternMatch.h"

namespace kcall::codegen {
namespace {

using kernel::Memory;

// The largest stack frame that a kernel may have. A CpuKernel is promised 128
// KB of stack, and the rest of that is left for the C library.
constexpr int kMaxFrameBytes = 124 * 1024;

class HostEmitter : public Emitter {
 public:
  using Emitter::Emitter;

 private:
  void EmitFunction() override {
    llvm::Function* function =
        BeginFunction({b_.getPtrTy(), b_.getInt64Ty(), b_.getInt64Ty()});
    function->setDSOLocal(true);
    function->addFnAttr("no-jump-tables", "true");
    function->addFnAttr("warn-stack-size", std::to_string(kMaxFrameBytes));
    // Without these attributes, the x86 back end splits 512-bit vectors in two.
    const std::string bits = std::to_string(8 * job_.target.vector_bytes);
    function->addFnAttr("prefer-vector-width", bits);
    function->addFnAttr("min-legal-vector-width", bits);
    // LLVM would spill vectors to unaligned slots. One that straddles two pages
    // makes a loop with non-temporal stores four times slower.
    function->addFnAttr(llvm::Attribute::getWithStackAlignment(
        b_.getContext(), llvm::Align(job_.target.vector_bytes)));
    if (kernel_->is_fallback) {
      function->addFnAttr(llvm::Attribute::OptimizeForSize);
    }

    int position = 0;
    auto next_argument = [&](llvm::Type* type) {
      return b_.CreateLoad(
          type, b_.CreateConstGEP1_64(type, function->getArg(0), position++));
    };
    for (const Memory* memory : Memories(Memory::Space::kGlobal)) {
      bases_[memory] = next_argument(b_.getPtrTy());
    }
    for (int i = 0; i < kernel_->size_count; ++i) {
      sizes_.push_back(next_argument(b_.getInt64Ty()));
    }
    For(function->getArg(1), function->getArg(2), [&](llvm::Value* block) {
      block_id_ = block;
      EmitBody();
    });
    // Without a fence, non-temporal stores are not ordered with the later store
    // that tells other threads that this work is done.
    if (std::exchange(needs_fence_, false)) {
      b_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
    }
  }

  llvm::Value* Load(const Access& access) override {
    if (access.is_consecutive() && !access.has_lane_mask()) {
      return PlainLoad(access);
    }
    llvm::Value* zero = llvm::Constant::getNullValue(access.type);
    if (const std::optional<Access> prefix = AsPrefix(access)) {
      return PadWithZeros(PlainLoad(*prefix), LaneCount(access.type));
    }
    if (UsesIntrinsic(access, /*is_store=*/false)) {
      llvm::Value* mask = IntrinsicMask(access, /*is_store=*/false);
      return Tagged(
          access.is_consecutive()
              ? b_.CreateMaskedLoad(access.type, Address(access),
                                    access.alignment, mask, zero)
              : b_.CreateMaskedGather(access.type, Address(access),
                                      ElementAlignment(access), mask, zero),
          access);
    }
    return WholeOrByLane(
        access, [&](const Access& whole) { return PlainLoad(whole); },
        [&] {
          llvm::Value* lanes = Spill(zero);
          ForEachActiveLane(access, [&](const Access& one, llvm::Value* lane) {
            b_.CreateStore(PlainLoad(one), b_.CreateGEP(one.type, lanes, lane));
          });
          return b_.CreateLoad(access.type, lanes);
        });
  }

  void Store(const Access& access, llvm::Value* value) override {
    if (access.is_consecutive() && !access.has_lane_mask()) {
      return PlainStore(access, value);
    }
    if (const std::optional<Access> prefix = AsPrefix(access)) {
      const int lanes = LaneCount(prefix->type);
      return PlainStore(*prefix, Slice(value, 0, lanes));
    }
    if (UsesIntrinsic(access, /*is_store=*/true)) {
      llvm::Value* mask = IntrinsicMask(access, /*is_store=*/true);
      Tagged(access.is_consecutive()
                 ? b_.CreateMaskedStore(value, Address(access),
                                        access.alignment, mask)
                 : b_.CreateMaskedScatter(value, Address(access),
                                          ElementAlignment(access), mask),
             access);
      return;
    }
    WholeOrByLane(
        access,
        [&](const Access& whole) { return PlainStore(whole, value), nullptr; },
        [&] {
          llvm::Value* lanes = Spill(value);
          ForEachActiveLane(access, [&](const Access& one, llvm::Value* lane) {
            PlainStore(one, LoadLane(one.type, lanes, lane));
          });
          return nullptr;
        });
  }

  // Calls the scalar function in a loop over the lanes. A separate call for
  // each lane would save and restore every live vector each time.
  llvm::Value* CallMath(Op function, const ValueList& operands) override {
    llvm::Type* type = operands[0]->getType();
    llvm::Type* element = type->getScalarType();
    const std::string name =
        MathName(function) + (element->isFloatTy() ? "f" : "");
    if (!type->isVectorTy()) return CallPure(name, type, operands);

    ValueList arrays;
    for (llvm::Value* operand : operands) arrays.push_back(Spill(operand));
    For(b_.getInt64(0), b_.getInt64(LaneCount(type)), [&](llvm::Value* lane) {
      ValueList arguments;
      for (llvm::Value* array : arrays) {
        arguments.push_back(LoadLane(element, array, lane));
      }
      b_.CreateStore(CallPure(name, element, arguments),
                     b_.CreateGEP(element, arrays[0], lane));
    });
    return b_.CreateLoad(type, arrays[0]);
  }

  // A running sum of bf16 is only shifts and additions, and Zen 4 sends both to
  // one pipe. Adding x * 1 by FMA gives the same bits from the idle
  // multipliers, and a sum along rows then takes an eighth less time.
  llvm::Value* FloatAdd(const kernel::Instruction& sum, llvm::Value* total,
                        llvm::Value* term) override {
    const kernel::Instruction& widened = *sum.operands[1];
    if (job_.target.vector_bytes < 64 || sum.type.lanes < 32 ||
        sum.type.dtype != DType::kF32 ||
        sum.operands[0]->opcode != kernel::Opcode::kRead ||
        widened.opcode != kernel::Opcode::kBitcast ||
        widened.operands[0]->opcode != kernel::Opcode::kShl) {
      return b_.CreateFAdd(total, term);
    }
    llvm::Value* one = Hide(llvm::ConstantFP::get(b_.getFloatTy(), 1), "=x,0");
    return b_.CreateFMA(term, Repeat(one, sum.type.lanes), total);
  }

  llvm::Value* EmitSpecial(const kernel::Instruction& instruction) override {
    switch (instruction.opcode) {
      case kernel::Opcode::kNontemporalStore:
        return NontemporalStore(instruction);
      case kernel::Opcode::kPrefetch:
        return Prefetch(Address(AccessOf(instruction, nullptr)));
      case kernel::Opcode::kScale:
        return Scale(instruction);
      case kernel::Opcode::kPairDot:
        return PairDot(instruction);
      default:
        Unhandled(ToString(instruction), "the CPU's emitter");
    }
  }

  llvm::Value* NontemporalStore(const kernel::Instruction& instruction) {
    const Access access = AccessOf(instruction, nullptr);
    llvm::Value* value = ToMemory(ValueOf(instruction.operands[1]));
    const llvm::Align alignment(
        std::min(job_.target.vector_bytes,
                 LaneCount(access.type) * access.element_bytes()));
    llvm::Value* address = Address(access);
    llvm::Value* is_aligned = b_.CreateIsNull(b_.CreateAnd(
        b_.CreatePtrToInt(address, b_.getInt64Ty()), alignment.value() - 1));
    needs_fence_ = true;
    return If(
        b_.CreateAnd(ValueOf(instruction.operands[2]), is_aligned),
        [&] {
          llvm::StoreInst* store =
              b_.CreateAlignedStore(value, address, alignment);
          store->setMetadata(
              llvm::LLVMContext::MD_nontemporal,
              llvm::MDNode::get(b_.getContext(),
                                llvm::ConstantAsMetadata::get(b_.getInt32(1))));
          // Unless the store is volatile, LLVM merges it with the plain store
          // in the other arm and drops the non-temporal hint.
          store->setVolatile(true);
          Tagged(store, access);
          return nullptr;
        },
        [&] { return PlainStore(access, value), nullptr; });
  }

  llvm::Value* Prefetch(llvm::Value* address) {
    constexpr int kForReading = 0;
    constexpr int kKeepInAllCaches = 3;
    constexpr int kData = 1;
    return b_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {address->getType()},
        {address, b_.getInt32(kForReading), b_.getInt32(kKeepInAllCaches),
         b_.getInt32(kData)});
  }

  llvm::Value* Scale(const kernel::Instruction& scale) {
    constexpr int kCurrentRounding = 4;
    const bool is_f64 = scale.type.dtype == DType::kF64;
    const llvm::Intrinsic::ID name =
        is_f64 ? llvm::Intrinsic::x86_avx512_mask_scalef_pd_512
               : llvm::Intrinsic::x86_avx512_mask_scalef_ps_512;
    llvm::Value* all_lanes = is_f64 ? b_.getInt8(0xff) : b_.getInt16(0xffff);
    return ByRegister(
        ValueOf(scale.operands[0]), ValueOf(scale.operands[1]),
        [&](llvm::Value* x, llvm::Value* n) {
          return b_.CreateIntrinsic(
              name, {x, n, x, all_lanes, b_.getInt32(kCurrentRounding)});
        });
  }

  llvm::Value* PairDot(const kernel::Instruction& dot) {
    const int bytes = job_.target.vector_bytes;
    const llvm::Intrinsic::ID name =
        bytes == 64   ? llvm::Intrinsic::x86_avx512_pmaddw_d_512
        : bytes == 32 ? llvm::Intrinsic::x86_avx2_pmadd_wd
                      : llvm::Intrinsic::x86_sse2_pmadd_wd;
    llvm::Type* halves = WithLanes(b_.getInt16Ty(), bytes / 2);
    return ByRegister(
        ValueOf(dot.operands[0]), ValueOf(dot.operands[1]),
        [&](llvm::Value* a, llvm::Value* b) {
          return b_.CreateIntrinsic(
              name, {b_.CreateBitCast(a, halves), b_.CreateBitCast(b, halves)});
        });
  }

  // Applies an instruction that takes whole registers to any number of lanes.
  llvm::Value* ByRegister(
      llvm::Value* a, llvm::Value* b,
      llvm::function_ref<llvm::Value*(llvm::Value*, llvm::Value*)> apply) {
    const int lanes = LaneCount(a->getType());
    const int full =
        8 * job_.target.vector_bytes / a->getType()->getScalarSizeInBits();
    if (lanes < full) {
      a = Repeat(a, full);
      b = Repeat(b, full);
      return Slice(apply(a, b), 0, lanes);
    }
    ValueList parts;
    for (int i = 0; i < lanes; i += full) {
      llvm::Value* first = Slice(a, i, full);
      parts.push_back(apply(first, Slice(b, i, full)));
    }
    return Concatenate(parts);
  }

  llvm::Value* Repeat(llvm::Value* value, int wanted_lanes) {
    const int lanes = LaneCount(value->getType());
    if (lanes == 1) return b_.CreateVectorSplat(wanted_lanes, value);
    llvm::SmallVector<int> mask;
    for (int i = 0; i < wanted_lanes; ++i) mask.push_back(i % lanes);
    return b_.CreateShuffleVector(value, mask);
  }

  // The same access as a shorter one with no lane mask, if only its first lanes
  // can be on, and those together, as at the end of a row of static length.
  // That takes a few plain moves, where masked ones are slow without AVX-512.
  std::optional<Access> AsPrefix(Access access) const {
    if (job_.target.vector_bytes >= 64 || !access.is_consecutive()) {
      return std::nullopt;
    }
    auto* lanes = llvm::dyn_cast<llvm::Constant>(access.mask);
    llvm::Value* uniform = nullptr;
    if (!lanes) {
      namespace pm = llvm::PatternMatch;
      if (!pm::match(access.mask, pm::m_c_And(pm::m_Constant(lanes),
                                              pm::m_Value(uniform)))) {
        return std::nullopt;
      }
      uniform = llvm::getSplatValue(uniform);
      if (!uniform) return std::nullopt;
    }
    int length = 0;
    for (int lane = 0; lane < LaneCount(access.type); ++lane) {
      if (lanes->getAggregateElement(lane)->isNullValue()) continue;
      if (lane != length++) return std::nullopt;
    }
    if (length == 0) return std::nullopt;
    access.type = WithLanes(access.element(), length);
    access.mask = uniform;
    access.alignment = ElementAlignment(access);
    return access;
  }

  llvm::Value* PadWithZeros(llvm::Value* value, int wanted_lanes) {
    llvm::Type* type = value->getType();
    const int lanes = LaneCount(type);
    if (lanes == 1) {
      return b_.CreateInsertElement(
          llvm::Constant::getNullValue(WithLanes(type, wanted_lanes)), value,
          uint64_t{0});
    }
    llvm::SmallVector<int> mask;
    for (int i = 0; i < wanted_lanes; ++i) mask.push_back(std::min(i, lanes));
    return b_.CreateShuffleVector(value, llvm::Constant::getNullValue(type),
                                  mask);
  }

  bool HasMaskedInstruction(const Access& access, bool is_store) const {
    const bool avx512 = job_.target.vector_bytes >= 64;
    const bool avx2 = job_.target.vector_bytes >= 32;
    const bool wide = access.element_bytes() >= 4;
    if (access.is_consecutive()) return avx512 || (avx2 && wide);
    return wide && (is_store ? avx512 : avx2);
  }

  // Whether to use LLVM's masked intrinsics. Where the processor lacks the
  // masked instruction, LLVM expands them to a branch for each lane, unless the
  // mask is a constant.
  bool UsesIntrinsic(const Access& access, bool is_store) const {
    return !access.mask || llvm::isa<llvm::Constant>(access.mask) ||
           HasMaskedInstruction(access, is_store);
  }

  // LLVM 22's x86 back end rewrites a masked access when it knows some of the
  // mask, and gets two cases wrong. With AVX2 it takes any non-zero lane as
  // true, though only the sign bits are kept right. With AVX-512 it turns a
  // narrowing store of one lane into a store of the wide element. So the mask
  // is hidden from the back end, which can then only emit the masked
  // instruction.
  llvm::Value* IntrinsicMask(const Access& access, bool is_store) {
    llvm::Value* mask = LaneMask(access);
    if (!mask || !HasMaskedInstruction(access, is_store)) return mask;
    return job_.target.vector_bytes >= 64
               ? HideInMaskRegister(mask)
               : HideInSignBits(mask, 8 * access.element_bytes());
  }

  llvm::Value* HideInMaskRegister(llvm::Value* mask) {
    const int lanes = LaneCount(mask->getType());
    llvm::Type* bits = b_.getIntNTy(lanes);
    llvm::Value* hidden = Hide(b_.CreateZExt(b_.CreateBitCast(mask, bits),
                                             b_.getIntNTy(std::max(lanes, 8))),
                               "=k,0");
    return b_.CreateBitCast(b_.CreateTrunc(hidden, bits), mask->getType());
  }

  llvm::Value* HideInSignBits(llvm::Value* mask, int element_bits) {
    const int lanes = LaneCount(mask->getType());
    const int bits = lanes == 2 ? 64 : element_bits;
    const int piece_lanes = std::min(lanes, 256 / bits);
    llvm::Type* type = WithLanes(b_.getIntNTy(bits), piece_lanes);
    ValueList pieces;
    for (int i = 0; i < lanes; i += piece_lanes) {
      llvm::Value* piece = b_.CreateSExt(Slice(mask, i, piece_lanes), type);
      pieces.push_back(b_.CreateIsNeg(Hide(piece, "=x,0")));
    }
    return Concatenate(pieces);
  }

  // Passes `value` through empty assembly, which the optimiser cannot see into.
  llvm::Value* Hide(llvm::Value* value, const char* constraints) {
    llvm::CallInst* call = b_.CreateCall(
        llvm::InlineAsm::get(SignatureOf(value->getType(), {value}), "",
                             constraints, /*hasSideEffects=*/false),
        value);
    call->setDoesNotAccessMemory();
    call->addFnAttr(llvm::Attribute::WillReturn);
    call->setDoesNotThrow();
    return call;
  }

  static llvm::Align ElementAlignment(const Access& access) {
    return llvm::Align(access.element_bytes());
  }

  llvm::Value* LaneMask(const Access& access) {
    if (!access.mask || access.has_lane_mask()) return access.mask;
    return b_.CreateVectorSplat(LaneCount(access.type), access.mask);
  }

  llvm::Value* MaskBits(const Access& access) {
    return b_.CreateBitCast(LaneMask(access),
                            b_.getIntNTy(LaneCount(access.type)));
  }

  // Tests at run time whether the mask is true in every lane, as most masks
  // are. If so, and the elements are consecutive, does the access `whole` with
  // no mask. Otherwise runs `by_lane`.
  llvm::Value* WholeOrByLane(
      const Access& access,
      llvm::function_ref<llvm::Value*(const Access&)> whole, Arm by_lane) {
    if (!access.is_consecutive()) return by_lane();
    Access unmasked = access;
    unmasked.mask = nullptr;
    return If(
        b_.CreateIsNull(b_.CreateNot(MaskBits(access))),
        [&] { return whole(unmasked); }, by_lane);
  }

  // Emits a loop over the lanes whose mask is true. `body` receives the access
  // to that lane's element, and the lane's number.
  void ForEachActiveLane(
      const Access& access,
      llvm::function_ref<void(const Access&, llvm::Value*)> body) {
    llvm::Value* indices =
        access.is_consecutive() ? nullptr : Spill(access.index);
    llvm::Type* index_type = access.index->getType()->getScalarType();
    llvm::Value* bits = b_.CreateZExt(
        MaskBits(access), b_.getIntNTy(std::max(32, LaneCount(access.type))));
    llvm::Type* type = bits->getType();
    llvm::Value* remaining = Spill(bits);
    llvm::Value* count = b_.CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, bits);
    For(llvm::Constant::getNullValue(type), count, [&](llvm::Value*) {
      llvm::Value* left = b_.CreateLoad(type, remaining);
      llvm::Value* lane = b_.CreateZExtOrTrunc(
          b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, left, b_.getTrue()),
          index_type);
      llvm::Value* lower = b_.CreateSub(left, llvm::ConstantInt::get(type, 1));
      b_.CreateStore(b_.CreateAnd(left, lower), remaining);

      Access one = access;
      one.type = access.element();
      one.index = indices ? LoadLane(index_type, indices, lane)
                          : b_.CreateAdd(access.index, lane);
      one.mask = nullptr;
      one.alignment = ElementAlignment(access);
      body(one, lane);
    });
  }

  llvm::Value* Spill(llvm::Value* value) {
    llvm::Value* slot = Allocate(value->getType());
    b_.CreateStore(value, slot);
    return slot;
  }

  llvm::Value* LoadLane(llvm::Type* element, llvm::Value* array,
                        llvm::Value* lane) {
    return b_.CreateLoad(element, b_.CreateGEP(element, array, lane));
  }

  bool needs_fence_ = false;
};

absl::Status Emit(const Job& job, llvm::Module& module) {
  HostEmitter(job, module).EmitKernels();
  return absl::OkStatus();
}

}  // namespace

Backend HostBackend(const Target& target) {
  if (target.name == "aarch64") {
    return {"aarch64-unknown-linux-gnu", "generic", "+neon",
            Blob::Format::kElfObject, Emit};
  }
  return {"x86_64-unknown-linux-gnu", target.name,
          target.vector_bytes >= 32 ? "+fast-gather" : "",
          Blob::Format::kElfObject, Emit};
}

}  // namespace kcall::codegen
