import threading

import pytest

from dr_models.storage import threads


def test_items_run_side_by_side_come_back_in_order_and_do_not_pile_up(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    together, begun = threading.Barrier(3, timeout=30), []

    def work(item):
        begun.append(item)
        together.wait()
        return -item

    for item, result in enumerate(threads.in_threads(work, range(12))):
        assert result == -item and len(begun) <= item + 4
    assert len(begun) == 12


def test_large_items_get_fewer_threads_and_errors_reach_the_caller(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    used = set(threads.in_threads(lambda _: threading.get_ident(), range(200), threads.usable_memory()))
    assert len(used) == 1
    with pytest.raises(ZeroDivisionError):
        list(threads.in_threads(lambda item: 1 / item, [1, 0, 2]))
