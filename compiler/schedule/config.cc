#include "compiler/schedule/config.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "support/status.h"

namespace kcall {
namespace {

using Field =
    std::variant<int*, int64_t*, bool*, Residence*, std::vector<int>*>;

// The text form of a schedule: its name, and where each of its fields is.
struct Form {
  absl::string_view name;
  std::vector<std::pair<absl::string_view, Field>> fields;
};

Form FormOf(GpuLoopConfig& c) {
  return {"gpu_loop",
          {{"threads", &c.threads},
           {"lanes", &c.lanes},
           {"unroll", &c.unroll},
           {"stride", &c.stride}}};
}

Form FormOf(GpuTransposeConfig& c) {
  return {"gpu_transpose",
          {{"shape", &c.transposed.shape},
           {"axis", &c.transposed.axis},
           {"inputs", &c.transposed.inputs},
           {"side", &c.side},
           {"threads", &c.threads},
           {"copy_lanes", &c.copy.lanes},
           {"copy_unroll", &c.copy.unroll},
           {"lanes", &c.compute.lanes},
           {"unroll", &c.compute.unroll}}};
}

Form FormOf(GpuLinesConfig& c) {
  return {"gpu_lines",
          {{"lanes", &c.lanes},
           {"team", &c.team},
           {"teams", &c.teams},
           {"blocks", &c.blocks},
           {"residence", &c.residence},
           {"max_length", &c.max_length},
           {"unroll", &c.unroll},
           {"full_unroll", &c.full_unroll},
           {"realign", &c.realign},
           {"prefetch", &c.prefetch}}};
}

Form FormOf(CpuRowsConfig& c) {
  return {"cpu_rows",
          {{"lanes", &c.lanes},
           {"full_unroll", &c.full_unroll},
           {"block_elements", &c.block_elements},
           {"piece", &c.piece},
           {"keep", &c.keep},
           {"max_length", &c.max_length},
           {"fill_lanes", &c.fill_lanes},
           {"prefetch_sweep", &c.prefetch_sweep},
           {"prefetch_bytes", &c.prefetch_bytes},
           {"nontemporal_from", &c.nontemporal_from},
           {"height", &c.height},
           {"pairs", &c.pairs}}};
}

Form FormOf(CpuTuplesConfig& c) {
  return {"cpu_tuples",
          {{"size", &c.size},
           {"lanes", &c.lanes},
           {"block_vectors", &c.block_vectors}}};
}

Form FormOf(CpuTransposeConfig& c) {
  return {"cpu_transpose",
          {{"shape", &c.transposed.shape},
           {"axis", &c.transposed.axis},
           {"inputs", &c.transposed.inputs},
           {"side", &c.side},
           {"square", &c.square},
           {"padding", &c.padding},
           {"lanes", &c.lanes},
           {"prefetch_rows", &c.prefetch_rows},
           {"nontemporal_from", &c.nontemporal_from}}};
}

Form FormOf(StripsConfig& c) {
  return {"strips",
          {{"threads", &c.threads},
           {"height", &c.height},
           {"lanes", &c.lanes},
           {"full_unroll", &c.full_unroll}}};
}

Form FormOf(UpdateConfig& c) {
  return {"update",
          {{"block", &c.block}, {"lanes", &c.lanes}, {"unroll", &c.unroll}}};
}

Form FormOf(RunsConfig& c) {
  return {
      "runs",
      {{"block", &c.block}, {"lanes", &c.lanes}, {"prefetch", &c.prefetch}}};
}

Form FormOf(SortedRowsConfig& c) {
  return {"sorted_rows",
          {{"lanes", &c.lanes},
           {"network_lanes", &c.network_lanes},
           {"team", &c.team},
           {"rows", &c.rows},
           {"max_length", &c.max_length}}};
}

Form FormOf(TallyConfig& c) {
  return {"tally", {{"threads", &c.threads}, {"lanes", &c.lanes}}};
}

Form FormOf(MergeConfig& c) { return {"merge", {{"block", &c.block}}}; }

Form FormOf(WhileConfig& c) {
  return {"while",
          {{"threads", &c.threads},
           {"cooperative", &c.cooperative},
           {"lanes", &c.lanes},
           {"lane_axes", &c.lane_axes},
           {"unroll", &c.unroll}}};
}

Form FormOf(absl::string_view name, CpuTile& c) {
  return {name,
          {{"swap", &c.swap},
           {"max_rows", &c.max_rows},
           {"lanes", &c.lanes},
           {"rows", &c.rows},
           {"vectors", &c.vectors},
           {"panels", &c.panels},
           {"result_lanes", &c.result_lanes},
           {"pairs", &c.pairs}}};
}

Form FormOf(CpuProductConfig& c) {
  Form form = FormOf("cpu_product", c.tile);
  form.fields.insert(form.fields.end(), {{"packed_tiles", &c.packed_tiles},
                                         {"packs", &c.packs},
                                         {"packs_rows", &c.packs_rows},
                                         {"unroll", &c.unroll},
                                         {"prefetch", &c.prefetch}});
  return form;
}

Form FormOf(CpuStreamsConfig& c) {
  Form form = FormOf("cpu_streams", c.tile);
  form.fields.emplace_back("slab", &c.slab);
  return form;
}

Form FormOf(GpuProductConfig& c) {
  auto& [rows, columns] = c.sides;
  return {"gpu_product",
          {{"swap", &c.swap},
           {"rows", &rows.tile},
           {"columns", &columns.tile},
           {"part_rows", &rows.part},
           {"part_columns", &columns.part},
           {"depth", &c.depth},
           {"slices", &c.slices},
           {"row_lanes", &rows.lanes},
           {"column_lanes", &columns.lanes},
           {"result_lanes", &c.result_lanes},
           {"max_rows", &rows.max},
           {"max_columns", &columns.max}}};
}

Form FormOf(Config& config) {
  Form form = std::visit([](auto& c) { return FormOf(c); }, config.schedule);
  form.fields.emplace_back("fallback", &config.is_fallback);
  return form;
}

// A config of each schedule, with every field at its default.
template <typename... Schedules>
std::vector<Config> Defaults(const std::variant<Schedules...>&) {
  return {Config{Schedules()}...};
}

constexpr absl::string_view kResidences[] = {"global", "shared", "registers"};

std::string Print(int64_t number) { return absl::StrCat(number); }
std::string Print(const std::vector<int>& list) {
  return absl::StrJoin(list, ",");
}
std::string Print(Residence residence) {
  return std::string(kResidences[static_cast<int>(residence)]);
}

bool Parse(absl::string_view text, int* n) { return absl::SimpleAtoi(text, n); }
bool Parse(absl::string_view text, int64_t* n) {
  return absl::SimpleAtoi(text, n);
}
bool Parse(absl::string_view text, bool* flag) {
  *flag = true;
  return text.empty();
}
bool Parse(absl::string_view text, Residence* residence) {
  const auto* found = std::ranges::find(kResidences, text);
  *residence = static_cast<Residence>(found - kResidences);
  return found != std::end(kResidences);
}
bool Parse(absl::string_view text, std::vector<int>* list) {
  list->clear();
  if (text.empty()) return false;
  return std::ranges::all_of(
      std::vector<absl::string_view>(absl::StrSplit(text, ',')),
      [&](absl::string_view item) {
        return Parse(item, &list->emplace_back());
      });
}

std::string ValueOf(const Field& field) {
  return std::visit([](const auto* value) { return Print(*value); }, field);
}

absl::Status SetField(const Form& form, absl::string_view word) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(word, absl::MaxSplits('=', 1));
  for (const auto& [name, field] : form.fields) {
    if (name != parts.first) continue;
    if (std::visit([&](auto* value) { return Parse(parts.second, value); },
                   field)) {
      return absl::OkStatus();
    }
    return InvalidArgument("'", word, "' has a bad value");
  }
  return InvalidArgument(form.name, " has no field '", parts.first, "'");
}

}  // namespace

std::string ToString(const Config& config) {
  Config copy = config;
  Config plain = Defaults(config.schedule)[config.schedule.index()];
  const Form form = FormOf(copy);
  const Form defaults = FormOf(plain);
  std::string text(form.name);
  for (int i = 0; i < form.fields.size(); ++i) {
    const auto& [name, field] = form.fields[i];
    if (ValueOf(field) == ValueOf(defaults.fields[i].second)) continue;
    absl::StrAppend(&text, " ", name);
    if (!std::holds_alternative<bool*>(field)) {
      absl::StrAppend(&text, "=", ValueOf(field));
    }
  }
  return text;
}

absl::StatusOr<Config> ParseConfig(absl::string_view text) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  for (Config& config : Defaults(Schedule())) {
    const Form form = FormOf(config);
    if (form.name != words[0]) continue;
    for (int i = 1; i < words.size(); ++i) {
      KCALL_RETURN_IF_ERROR(SetField(form, words[i]));
    }
    return config;
  }
  return InvalidArgument("there is no schedule '", words[0], "'");
}

}  // namespace kcall
