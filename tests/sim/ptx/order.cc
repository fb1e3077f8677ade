#include "tests/sim/ptx/order.h"

#include <algorithm>
#include <climits>
#include <cstdint>

namespace kcall::sim {
namespace {

struct BasicBlock {
  uint32_t begin;
  uint32_t end;
  std::vector<int> successors;
  int visit = 0;  // Depth-first number; 0 before the visit, kPlaced after.
};

constexpr int kPlaced = INT_MAX;

bool EndsBlock(const Step& step) {
  return step.op == Op::kBranch || step.op == Op::kExit;
}

std::vector<BasicBlock> FindBlocks(const std::vector<Step>& steps) {
  std::vector<BasicBlock> blocks;
  std::vector<int> block_of(steps.size());
  for (uint32_t i = 0; i < steps.size(); ++i) {
    if (i == 0 || steps[i].op == Op::kLabel || EndsBlock(steps[i - 1])) {
      blocks.push_back({i, i});
    }
    ++blocks.back().end;
    block_of[i] = static_cast<int>(blocks.size()) - 1;
  }
  for (BasicBlock& block : blocks) {
    const Step& last = steps[block.end - 1];
    if (last.op == Op::kBranch) {
      block.successors.push_back(block_of[last.index]);
    }
    if (!EndsBlock(last) || last.guard || last.operands[0]) {
      block.successors.push_back(block_of[block.end]);
    }
  }
  return blocks;
}

// Bourdoncle's weak topological order, which it finds from last to first.
class Ranker {
 public:
  explicit Ranker(std::vector<Step>& steps)
      : steps_(steps), blocks_(FindBlocks(steps)), next_rank_(steps.size()) {}

  // Returns the lowest depth-first number that can be reached from `index`.
  int Visit(int index) {
    BasicBlock& block = blocks_[index];
    stack_.push_back(index);
    int head = block.visit = ++visits_;
    bool in_loop = false;
    for (const int successor : block.successors) {
      const int seen = blocks_[successor].visit;
      const int reached = seen == 0 ? Visit(successor) : seen;
      in_loop |= reached <= head;
      head = std::min(head, reached);
    }
    if (head != block.visit) return head;

    block.visit = kPlaced;
    for (; stack_.back() != index; stack_.pop_back()) {
      blocks_[stack_.back()].visit = 0;
    }
    stack_.pop_back();
    // With its header placed, a loop's body is ordered like any other graph.
    for (const int successor : block.successors) {
      if (in_loop && blocks_[successor].visit == 0) Visit(successor);
    }
    for (uint32_t i = block.end; i > block.begin;) {
      steps_[--i].rank = --next_rank_;
    }
    return head;
  }

 private:
  std::vector<Step>& steps_;
  std::vector<BasicBlock> blocks_;
  std::vector<int> stack_;
  int visits_ = 0;
  uint32_t next_rank_;
};

}  // namespace

void RankSteps(std::vector<Step>& steps) { Ranker(steps).Visit(0); }

}  // namespace kcall::sim
