#include "tests/runtime/cuda/handmade.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "runtime/artifact/files.h"

namespace kcall {
namespace {

enum : SizeId { kZero, kOne, kFour, kN, kBytes };

std::string Kernel(const std::string& name, const HandmadeVariant& variant) {
  std::string body;
  if (variant.gives < 0) body += "mov.u64 %out, 0;";
  if (variant.cluster_blocks > 1) {
    body += "mov.u32 %size, %cluster_nctarank; add.u32 %value, %value, %size;";
  }
  if (variant.shared_bytes > 0) {
    body += absl::Substitute(
        "st.shared.u32 [scratch+$0], %value; ld.shared.u32 %value, "
        "[scratch+$0];",
        variant.shared_bytes - 4);
  }
  return absl::Substitute(R"(
.visible .entry $0(.param .u64 in, .param .u64 out) {
  .reg .u64 %out;
  .reg .u32 %value, %size;
  ld.param.u64 %out, [out];
  mov.u32 %value, $1;
  $2
  st.global.u32 [%out], %value;
  ret;
})",
                          name, variant.gives, body);
}

SizeId Add(SizeTable& sizes, SizeOp op) {
  sizes.push_back(op);
  return sizes.size() - 1;
}

Executable MakeExecutable(const HandmadeTarget& target, SizeTable& sizes) {
  using enum SizeOp::Kind;
  std::string ptx = absl::StrCat(".version ", target.ptx_version, "\n.target ",
                                 target.target, "\n.address_size 64\n",
                                 ".extern .shared .align 4 .b8 scratch[];");
  Launch launch = {.buffers = {0, 1}};
  for (const HandmadeVariant& variant : target.variants) {
    const std::string name = absl::StrCat("k", launch.variants.size());
    ptx += Kernel(name, variant);
    const SizeId least = Add(sizes, {kConstant, -variant.least_n});
    launch.variants.push_back({
        .entry = name,
        .guards = {Add(sizes, {kAdd, kN, least})},
        .alignments = {variant.alignment, 4},
        .blocks = Add(sizes, {kConstant, variant.cluster_blocks}),
        .cluster_blocks = variant.cluster_blocks,
        .dynamic_shared_bytes = variant.shared_bytes,
    });
  }
  const Plan plan = {.buffers = {{Buffer::Kind::kOperand, 0, kBytes},
                                 {Buffer::Kind::kResult, 0, kFour}},
                     .steps = {{launch}}};
  return {target.target, plan, {{Blob::Format::kPtx, ptx}}};
}

}  // namespace

std::string Handmade(const std::vector<HandmadeTarget>& targets) {
  using enum SizeOp::Kind;
  Artifact artifact = {
      .name = "handmade",
      .sizes = {{kConstant, 0},
                {kConstant, 1},
                {kConstant, 4},
                {kDimension, 0, 0},
                {kMultiply, kN, kFour}},
      .signature = {.operands = {{"", DType::kI32, {{kN, "n"}}}},
                    .results = {{"", DType::kI32, {{kOne, "1"}}}}},
  };
  for (const HandmadeTarget& target : targets) {
    artifact.executables.push_back(MakeExecutable(target, artifact.sizes));
  }
  return WriteKxFile(artifact);
}

}  // namespace kcall
