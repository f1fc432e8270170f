"""Each check of the layout fails on a tree that breaks its rule."""

from lint.structure import FILES_IN_FOLDER_MAX, find_problems


def including(*headers):
    return "".join(f'#include "{header}"\n' for header in headers)


def test_a_layered_tree_passes():
    tree = {
        "proxyd/main.c": including("proxyd/http/session.h"),
        "proxyd/http/session.h": including("proxyd/connection.h", "lib/net/stream.h"),
        "proxyd/connection.h": "struct connection {};",
        "supervisor/links.c": including("netsetup/yard.h"),
    }
    assert find_problems(tree) == []


def test_a_circle_through_three_folders_is_named_by_its_includes():
    tree = {
        "lib/a/x.c": including("lib/b/y.h"),
        "lib/b/y.c": including("lib/c/z.h"),
        "lib/c/z.c": including("lib/a/x.h"),
    }
    [problem] = find_problems(tree)
    assert "lib/a/x.c includes lib/b/y.h" in problem
    assert "lib/c/z.c includes lib/a/x.h" in problem


def test_no_program_includes_another_and_lib_includes_none():
    for path, header in [
        ("proxyd/a.c", "dnsd/b.h"),
        ("lib/base/a.c", "control/b.h"),
        ("auditd/reader/a.c", "auditd/writer/b.h"),
        ("microvm/keeper/boot/a.c", "microvm/agent/b.h"),
    ]:
        [problem] = find_problems({path: including(header)})
        assert problem.startswith(f"{path} includes {header}")


def test_a_folder_may_not_grow_past_the_limit():
    tree = {f"cli/{number}.c": "" for number in range(FILES_IN_FOLDER_MAX)}
    assert find_problems(tree) == []
    [problem] = find_problems(tree | {"cli/more.h": ""})
    assert problem.startswith("cli/ has 26")


def test_a_type_name_has_one_meaning():
    [problem] = find_problems({"cli/a.c": "struct draft {};", "keyd/b.c": "enum draft {A};"})
    assert "'draft'" in problem
