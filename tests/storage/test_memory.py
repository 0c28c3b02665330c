import psutil
import pytest

from dr_models import UserError
from dr_models.storage import memory

GB = 10**9


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    """A machine of 64 GB, with these lines in /proc/self/cgroup and these files under /sys/fs/cgroup."""
    machine = psutil.virtual_memory()._replace(total=64 * GB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: machine)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path / "cgroup")

    def set_up(memberships, limits):
        if memberships:
            (tmp_path / "memberships").write_text(memberships)
        for name, limit in limits.items():
            (file := tmp_path / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{limit}\n")

    return set_up


@pytest.mark.parametrize(
    ("memberships", "limits", "expected"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": 4 * GB, "other/memory.max": GB}, 4),
        ("0::/job/step", {"job/step/memory.max": 2 * GB, "job/memory.max": 4 * GB}, 2),
        ("5:cpu:/other\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 3 * GB}, 3),
        ("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 8 * GB}, 8),
        ("4:memory:/", {"memory/memory.limit_in_bytes": 2**63 - 4096}, 64),
        (None, {}, 64),
    ],
    ids=["job", "step", "version 1", "container", "no limit", "no cgroups"],
)
def test_the_lowest_limit_counts(memberships, limits, expected, cgroups):
    cgroups(memberships, limits)
    assert memory.usable_memory() == expected * GB


def test_a_run_that_exceeds_its_jobs_memory_is_refused(cgroups, fit):
    cgroups("0::/job", {"job/memory.max": 1000})
    with pytest.raises(UserError, match=r"GB of memory on each device, but cpu has 0\.0 GB"):
        fit("ae_plain")
