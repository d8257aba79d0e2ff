import math

import pytest

from notatrandom._machine import cpu_limit, limits, memory_limit

SLURM_V2 = {
    "proc/self/cgroup": "0::/slurm/job_7/step\n",
    "sys/fs/cgroup/slurm/job_7/memory.max": "3000000\n",
    "sys/fs/cgroup/slurm/job_7/cpu.max": "max 100000\n",
    "sys/fs/cgroup/slurm/job_7/step/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job_7/step/cpu.max": "800000 100000\n",
    "sys/fs/cgroup/slurm/cpu.max": "250000 100000\n",
    "sys/fs/cgroup/other/memory.max": "5\n",
}
SYSTEMD_V1 = {
    "proc/self/cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/a/b\n3:memory:/c\n1:name=systemd:/\n",
    "sys/fs/cgroup/cpu/a/b/cpu.cfs_quota_us": "-1\n",
    "sys/fs/cgroup/cpu/a/b/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "150000\n",
    "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "50000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
    "sys/fs/cgroup/memory/c/memory.limit_in_bytes": "3000000\n",
}
CONTAINER = {
    "proc/self/cgroup": "0::/docker/unseen\n",
    "sys/fs/cgroup/memory.max": "3000000\n",
    "sys/fs/cgroup/cpu.max": "300000 100000\n",
}


@pytest.mark.parametrize("files", [SLURM_V2, SYSTEMD_V1, CONTAINER])
def test_the_tightest_limit_of_our_cgroup_and_its_ancestors_binds(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert (cpu_limit(), memory_limit()) == (3, 3_000_000)


def test_without_cgroups_only_the_machine_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_ROOT", tmp_path)
    assert cpu_limit() == math.inf
    assert memory_limit() > 2**28
