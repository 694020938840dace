"""The public surface of each release is still there. It may only grow."""

from pathlib import Path

import pytest

from tests.golden.public_surface import GROUPS, firmware

RELEASES = sorted(Path(__file__).with_name("surface").glob("*.txt"))


def pinned(release, group):
    section = release.read_text().partition(f"[{group.__name__}]\n")[2]
    return set(section.partition("\n[")[0].splitlines())


def requirements(facts):
    return {fact for fact in facts if ": requires " in fact}


def owner(fact):
    return fact.partition(": ")[0]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group.__name__)
def test_nothing_is_lost_and_nothing_more_is_required(release, group, request):
    if group is firmware:
        request.getfixturevalue("real_tools")
    then, now = pinned(release, group), set(group())
    assert then
    assert sorted(then - requirements(then) - now) == []
    released = set(map(owner, then))
    assert [fact for fact in requirements(now) - then if owner(fact) in released] == []
