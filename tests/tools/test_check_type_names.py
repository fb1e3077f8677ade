from check_type_names import defined_types, main

SOURCE = """
namespace kcall::sim {
struct Declared;
struct alignas(64) Slot {
  struct Nested {};
};
class [[nodiscard]] Long
    : public Base {};
union Bits {};
enum Plain : uint8_t { kOne };
enum class Scoped {};
namespace {
struct Private {};
}  // namespace
}  // namespace kcall::sim
"""


def test_finds_each_kind_of_definition():
    assert list(defined_types(SOURCE)) == [
        f"kcall::sim::{name}" for name in ("Slot", "Long", "Bits", "Plain", "Scoped")
    ]


def test_only_twins_in_one_namespace_fail(tmp_path, capsys):
    first, twin, other = paths = [tmp_path / name for name in ("first.h", "twin.cc", "other.cc")]
    for path, namespace in zip(paths, "aab", strict=True):
        path.write_text(f"namespace {namespace} {{\nstruct Slot {{}};\n}}  // namespace {namespace}\n")
    assert main([str(first), str(other)]) == 0
    assert main([str(path) for path in paths]) == 1
    assert capsys.readouterr().err == f"error: a::Slot is defined in {first} and {twin}\n"
