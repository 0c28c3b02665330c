"""The manual's commands, run as they are written, on small simulated files."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from dr_models import read_expression
from dr_models.cli.main import COMMANDS, build_app

ROOT = Path(__file__).parents[1]
TUTORIALS = [ROOT / "docs" / "one-study.md", ROOT / "docs" / "compendium.md"]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# What needs a cluster or the real studies, or starts processes as other tests do.
ELSEWHERE = re.compile(
    r"scheduler=|submitit_slurm|=index.tsv|\.\./shared|\$|GDS2545|trainer=ddp|^dr-models demo"
)
SMALL = {
    "train": ["trainer.max_epochs=1", "trainer.accelerator=cpu"],
    "benchmark": [
        "n_repeats=1",
        "n_permutations=1",
        "representations=[gene]",
        "penalties=[ridge]",
        "n_jobs=1",
    ],
    "survival": ["--splits", "2", "--trees", "5"],
    "survival-simulation": ["--replicates", "2", "--trees", "5"],
}


def commands(page, elsewhere=ELSEWHERE):
    blocks = "".join(re.findall(r"```bash\n(.*?)```", page.read_text(), re.DOTALL)).replace("\\\n", " ")
    lines = re.sub(r"^python (train|evaluate)\.py", r"dr-models \1", blocks, flags=re.MULTILINE).splitlines()
    runnable = (line for line in lines if line.startswith("dr-models") and not elsewhere.search(line))
    return [shlex.split(line, comments=True)[1:] for line in runnable]


def run(command, *arguments):
    smaller = SMALL.get(command, []) + ["model.n_runs=3"] * ("model=cica" in arguments)
    words = [command, *arguments, *smaller]
    assert typer.main.get_command(build_app()).main(words, standalone_mode=False) is None, words


def write_geo_files(study, name):
    """A series matrix of probes, and their platform."""
    probes = study.rename(columns=lambda gene: f"{gene[1:]}_at").T.rename_axis("ID_REF")
    pd.DataFrame({"ID": probes.index, "Gene Symbol": study.columns}).to_csv(
        "GPL96.txt.gz", sep="\t", index=False
    )
    probes.to_csv(f"{name}_series_matrix.txt.gz", sep="\t")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        run("simulate", "--samples=200", "--genes=300", "--programs=5", "-o", "compendium.h5")
        studies = Path("compendium-studies").rename("studies")
        shutil.copy(studies / "programs.gmt", "hallmark.gmt")
        for source, name in {"strong-a": "GSE55235", "strong-b": "GSE55457"}.items():
            for suffix in (".h5", ".samples.tsv"):
                shutil.copy(studies / f"{source}{suffix}", f"{name}{suffix}")
            write_geo_files(study := read_expression(f"{name}.h5"), name)
        study.T.to_csv("study.tsv", sep="\t", index_label="gene")
        study.to_csv("expression.csv", index_label="sample")
        shutil.copy("GSE55457.samples.tsv", "labels.tsv")
        samples = pd.read_csv("labels.tsv", sep="\t")
        described = samples.assign(disease=samples["label"], age=range(20, 68), sex=["f", "f", "m"] * 16)
        described.to_csv("samples.tsv", sep="\t", index=False)
        (2**study).assign(Group=["A", "B"] * 24).to_csv("metabolites.csv", index_label="sample")
        times = np.random.default_rng(0).exponential(size=len(study))
        pd.DataFrame({"sample": study.index, "time": times, "status": [1, 1, 0] * 16}).to_csv(
            "survival.csv", index=False
        )
        for name, model in {"my-ae": ["model=ae"], "my-ica": ["model=cica", "model.n_components=5"]}.items():
            run("train", *model, "data.path=compendium.h5", f"name={name}")
            run("evaluate", f"run=checkpoints/{name}")
    return folder


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page not in TUTORIALS], ids=lambda page: page.name
)
def test_commands_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    for words in commands(page):
        settings = dict(word.split("=", 1) for word in words if "=" in word)
        if words[0] == "train" and "name" in settings and "resume" not in settings:
            shutil.rmtree(Path("checkpoints", settings["name"]), ignore_errors=True)
        if words[0] == "train" and settings.get("model") == "cica":  # the manual's sizes are for real data
            words = [word for word in words if not word.startswith("model.n_comp")] + ["model.n_components=5"]
        if words[0] == "compare":  # human-v1 does not know simulated genes
            words += ["--encoder", "checkpoints/my-ica/encoder"]
        if words[0] in ("prepare", "encode"):
            words = [str(found) for word in words for found in (Path().glob(word) if "*" in word else [word])]
            words.append("--overwrite")
        run(*words)


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_tutorials_run_on_real_data(page, real_geo, command):
    for words in commands(page, re.compile("^$")):
        command(*words, *["n_jobs=1", "penalties=[weighted_ridge]"] * (words[0] == "benchmark"))
    names = {}
    exec(re.search(r"```python\n(.*?)```", page.read_text(), re.DOTALL)[1], names)
    if page.stem == "one-study":
        assert 40 < (pd.read_csv("comparison/latents.tsv", sep="\t")["fdr"] < 0.05).sum() < 60
        assert names["programs"]["name"][:4].str.contains("plasma cells").any()
        assert len(names["predictions"]) == 33
    else:
        assert re.search(
            "TNFRSF17.{1,30}MZB1|MZB1.{1,30}TNFRSF17", Path("checkpoints/my-ica/report.html").read_text()
        )
        np.testing.assert_allclose(
            names["latents"], pd.read_csv("latent.tsv", sep="\t", index_col=0), atol=1e-3
        )


# What the manual of 0.1.0 shows, and today's does not.
RELEASED = """
from dr_models import load_encoder, read_expression
from dr_models.analysis.predict.folder import load_predictor
from dr_models.data.readers import read_study
from dr_models.data.scale import to_log2

encoder = load_encoder("checkpoints/my-ae/encoder")
study = read_study("GSE55235_series_matrix.txt.gz", "GPL96.txt.gz", chosen_probes=encoder.frozen.probes)
latents = encoder.transform(to_log2(study.expression))
table = load_predictor("predictor").predict(read_expression("new.tsv"))
"""


def test_programs_run(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    shutil.copy("study.tsv", "new.tsv")
    labels = pd.read_csv("GSE55235.samples.tsv", sep="\t")
    labels.assign(**{"disease state": labels["label"]}).to_csv("GSE55235.samples.tsv", sep="\t", index=False)
    names = {"labels": pd.read_csv("labels.tsv", sep="\t")["label"]}
    for page in ("studies", "data", "api", "predict", "interpret"):
        for program in re.findall(
            r"```python\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.DOTALL
        ):
            exec(program.replace("n_repeats=10", "n_repeats=1, n_jobs=1, representations=['gene']"), names)
    exec(RELEASED, names)
    assert len(names["table"]) == len(names["latents"]) == 48


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_commands_help_has_an_example():
    found = typer.main.get_command(build_app()).commands
    assert len(found) == len(COMMANDS)
    assert [name for name, command in found.items() if f"dr-models {name}" not in command.help] == []
