import os
import subprocess
import sys

from dr_models.numerics.compiled import kernel

COUNT_COMPILATIONS = """
from numba.core import event
from dr_models import cox_wald

with event.install_recorder("numba:compile") as recorder:
    cox_wald([[1.0], [3.0], [2.0]], [1, 2, 3], [1, 1, 1])
print(len(recorder.buffer))
"""


def test_a_second_process_does_not_compile_again(tmp_path):
    command, settings = [sys.executable, "-c", COUNT_COMPILATIONS], {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (int(subprocess.check_output(command, env=os.environ | settings)) for _ in range(2))
    assert first > 0 and second == 0


def test_a_kernel_runs_where_nothing_can_be_cached():
    without_a_file = eval("lambda x: 2 * x")
    assert kernel()(without_a_file)(4) == 8
