import gzip
import logging
import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Tests run side by side, and threads that compete for cores slow each other many times over.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ["DR_MODELS_GEO_URL"] = "http://no-mirror.invalid:x"  # no address, so no test can reach GEO


@pytest.fixture(autouse=True)
def plain_log():
    """A command that runs in this process gives the log to the terminal, where `caplog` may not see it."""
    log = logging.getLogger("dr_models")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)


@pytest.fixture
def geo(tmp_path, monkeypatch):
    """A mirror of GEO on loopback, and an empty cache.

    Put `files` in it by their paths. Each entry of `faults` answers one request: a status, or "cut".
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(path := self.path.removeprefix("/geo/"))
            listing = "".join(
                f'<a href="{name.removeprefix(path)}">' for name in server.files if name.startswith(path)
            )
            content = server.files.get(path, listing.encode() * path.endswith("/"))
            fault = server.faults.pop(0) if server.faults else None
            self.send_response(fault if isinstance(fault, int) else 200 if content else 404)
            self.send_header("Content-Length", len(content))
            self.send_header("Location", server.onward)
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults, server.asked, server.onward = {}, [], [], "/"
        monkeypatch.setenv("DR_MODELS_GEO_URL", f"http://127.0.0.1:{server.server_port}/geo/")
        monkeypatch.setenv("DR_MODELS_GEO_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def real_geo(geo, shared):
    """That mirror, with real series and their platforms."""
    places = {
        "GSE*_series_matrix*": "series/{}nnn/{}/matrix/{}_series_matrix.txt.gz",
        "GPL*": "platforms/{}nnn/{}/annot/{}.annot.gz",
    }
    for pattern, place in places.items():
        for path in (shared / "data" / "formats").glob(pattern):
            name = re.match(r"[A-Z]+\d+", path.name)[0]
            content = path.read_bytes() if path.suffix == ".gz" else gzip.compress(path.read_bytes(), 1)
            geo.files[place.format(name[:3] + name[3:-3], name, name)] = content
    return geo


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and reference answers, which lies beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def cli():
    """Run `dr-models` in a process of its own; with fails=True, expect a clean error message."""

    def run(*arguments, cwd=None, fails=False, **options):
        command = [Path(sys.executable).with_name("dr-models"), *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=600, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert (done.returncode != 0) == fails, done.stderr
        return done

    return run


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run a command in this process, which is quicker, in an empty current folder."""
    import typer

    from dr_models.cli.main import build_app

    monkeypatch.chdir(tmp_path)
    return lambda *words: typer.main.get_command(build_app()).main(list(words), standalone_mode=False)


@pytest.fixture(scope="session")
def strict_cuda():
    """`with strict_cuda() as ledger:` poses as CUDA on the CPU, and counts launches, syncs and memory."""
    from .strict_device import strict_cuda

    return strict_cuda


@pytest.fixture
def zero():
    """Overwrite 4 KB in the middle of a file with zeros, as a failing disk does."""

    def damage(path):
        content = bytearray(path.read_bytes())
        start, size = len(content) // 2, min(4096, len(content) // 4)
        content[start : start + size] = bytes(size)
        path.write_bytes(content)

    return damage


@pytest.fixture(scope="session")
def compendium(tmp_path_factory):
    """A small simulated compendium; do not change it."""
    from dr_models.data.simulate import Simulation

    path = tmp_path_factory.mktemp("simulated") / "simulated.h5"
    Simulation(n_genes=400, n_programs=6).write_compendium(path, 240)
    return path


@pytest.fixture(scope="session")
def small(compendium):
    """The overrides that train a model on that compendium in a moment."""

    def overrides(model="ae"):
        network = ["model.n_latent=8", "model.batch_size=32", "trainer.max_epochs=3"]
        own = {
            "ae": [*network, "model.n_axes=32"],
            "ae_plain": [*network, "model.hidden=[32]"],
            "avae": [*network, "model.n_axes=32", "model.hidden=[32]"],
            "cica": ["model.n_components=6", "model.n_runs=5"],
            "pca": ["model.n_latent=8"],
            "programs": ["model.n_latent=8"],
        }
        return [f"model={model}", f"data.path={compendium}", "trainer.accelerator=cpu", *own[model]]

    return overrides


@pytest.fixture
def fit(small, tmp_path, monkeypatch):
    """Train in this process, in an empty current folder; gives the run's folder."""
    from dr_models.cli.settings import compose_settings
    from dr_models.training.folder import RunFolder
    from dr_models.training.run import train

    monkeypatch.chdir(tmp_path)

    def run(model="ae", *overrides, name="run"):
        train(compose_settings("train", *small(model), f"name={name}", *overrides))
        return RunFolder(tmp_path / "checkpoints" / name)

    return run


@pytest.fixture
def evaluate(tmp_path):
    from dr_models.evaluation.run import evaluate_run

    return lambda run, **options: evaluate_run(
        run.path, tmp_path / ".dr_models_cache", accelerator="cpu", **options
    )


@pytest.fixture
def altered(compendium, tmp_path):
    """A copy of the compendium, after `change(values, samples)`; NaN becomes a stand-in marked as filled."""
    import numpy as np

    from dr_models.data.compendium import open_compendium, write_compendium

    def write(change, name="altered.h5", stand_in=0.0):
        original = open_compendium(compendium)
        values, samples = np.array(original.memory_map()), original.samples.copy()
        change(values, samples)
        with write_compendium(tmp_path / name, original.genes, samples) as writer:
            writer.append(np.nan_to_num(values, nan=stand_in), ~np.isnan(values))
        return tmp_path / name

    return write
