import shutil
from pathlib import Path

import pytest

from dr_models import UserError
from dr_models.cli.settings import compose_settings

ODD = [
    "é",
    "a=b",
    "#1",
    "it's",
    'a "b"',
    "x[1]",
    "[x]",
    "(1)",
    "{a}",
    "a b",
    "2024.10",
    "007",
    "1e3",
    "true",
    "a\\",
]


@pytest.mark.parametrize("text", ODD)
def test_paths_and_names_stay_as_typed(text):
    assert compose_settings("evaluate", f"run={text}")["run"] == text
    found = compose_settings("benchmark", f"out={text}", f"encoders=[{text},b/{text}]")
    assert (found["out"], found["encoders"]) == (text, [text, f"b/{text}"])


def test_hydras_own_grammar_still_holds():
    found = compose_settings(
        "benchmark",
        "out='a,b'",
        "cache=${out}/c",
        "probes=null",
        "only=[]",
        "classes=['a, b',c]",
        r"label=a\ b",
    )
    names = ("out", "cache", "probes", "only", "classes", "label")
    assert [found[name] for name in names] == ["a,b", "a,b/c", None, [], ["a, b", "c"], "a b"]


def test_what_cannot_be_read_says_how_to_quote_it():
    with pytest.raises(UserError, match="\"scheduler='the value'\""):
        compose_settings("benchmark", "scheduler=é#")
    with pytest.raises(UserError, match="quote"):
        compose_settings("benchmark", "out=a,b")


@pytest.mark.parametrize("name", ["2024.10", "é='1' #[2]"])
def test_a_run_trains_resumes_and_evaluates(name, command, small, compendium):
    Path(folder := "données, l'été=#[1]").mkdir()
    path = shutil.copy(compendium, folder)
    command("train", *small("ae"), f"data.path={path}", f"name={name}", "trainer.max_epochs=1")
    command("train", f"name={name}", "resume=true", "trainer.max_epochs=2")
    command("evaluate", f"run=checkpoints/{name}")
    assert '"epochs": 2' in Path("checkpoints", name, "metrics.json").read_text()


def test_a_sweep_over_odd_paths(command, compendium):
    for name in ("é.h5", "a=b.h5"):
        shutil.copy(compendium, name)
    command("train", "-m", "model=pca", "model.n_latent=2", "data.path=é.h5,a=b.h5", "name=2024.10")
    assert len(list(Path("checkpoints/2024.10").glob("*/best.ckpt"))) == 2
