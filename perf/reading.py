"""Reading text beside pandas, `encode` as a whole process, how `prepare` scales, and duplicate detection."""

import logging
import os
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from measure import DR_MODELS, SHARED, WORK, print_table, run_parts, run_process, timed

from dr_models import UserError, load_encoder, load_study, read_expression
from dr_models.data.fingerprints import TOLERANCE, find_copies, fingerprint, first_copies, roughness
from dr_models.data.genes import align_genes
from dr_models.data.scale import to_log2
from dr_models.encoder.samples import TrainingSamples
from dr_models.encoder.sketch import Sketch

HERE = WORK / "reading"
STUDIES, FORMATS = SHARED / "data" / "studies", SHARED / "data" / "formats"


def simulated(n_samples: int, n_genes: int, seed: int = 0) -> pd.DataFrame:
    """Log2 values of one tissue, which is the hard case for telling samples apart."""
    means = np.random.default_rng(0).normal(8, 2, n_genes).astype(np.float32)
    values = means + 0.5 * np.random.default_rng(seed + 1).standard_normal((n_samples, n_genes), np.float32)
    samples = [f"sample{seed}_{number}" for number in range(n_samples)]
    return pd.DataFrame(values, samples, [f"gene{number}" for number in range(n_genes)])


def text_file(n_rows: int, n_columns: int, decimals: int) -> Path:
    path = HERE / f"{n_rows}x{n_columns}-{decimals}.csv"
    if not path.exists():
        HERE.mkdir(parents=True, exist_ok=True)
        table = simulated(*sorted([n_rows, n_columns]))
        table = (table.T if n_rows > n_columns else table).astype(float).round(decimals)
        rows = zip(table.index, table.to_numpy(), strict=True)
        lines = (f"{name},{','.join(map(str, row.tolist()))}\n" for name, row in rows)
        path.write_text(f"id,{','.join(table.columns)}\n{''.join(lines)}")
    return path


def text() -> None:
    """pandas uses one thread; we use two, or one with OMP_NUM_THREADS=1."""
    rows = []
    for shape in [(20_000, 1000, 4), (1000, 20_000, 4), (20_000, 1000, 14), (20_000, 20, 4)]:
        path = text_file(*shape)
        start = time.process_time()
        theirs, expected = timed(partial(pd.read_csv, path), 2)
        between = time.process_time()
        ours, found = timed(partial(read_expression, path), 2)
        cpu_ratio = (between - start) / (time.process_time() - between)
        values = found.to_numpy().T if shape[0] > shape[1] else found.to_numpy()
        rows.append(
            {
                "rows x columns": f"{shape[0]} x {shape[1]}",
                "decimals": shape[2],
                "pandas s": theirs,
                "ours s": ours,
                "times faster": theirs / ours,
                "times less CPU": cpu_ratio,
                "largest difference": np.abs(values - expected.iloc[:, 1:].to_numpy()).max(),
            }
        )
    print_table("Reading a CSV file", rows)


def _write_study(path: Path, table: pd.DataFrame) -> Path:
    with h5py.File(path, "w") as file:
        file["expression"], file["genes"], file["samples"] = table, list(table.columns), list(table.index)
    return path


def prepare() -> None:
    rows = []
    for n_files, n_samples in [
        (20, 100),
        (200, 100),
        (1, 2000),
        (1, 20_000),
    ]:
        folder = HERE / "prepare"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        paths = [_write_study(folder / f"{n}.h5", simulated(n_samples, 10_000, n)) for n in range(n_files)]
        usage = run_process(DR_MODELS, "prepare", *paths, "-o", folder / "compendium.h5")
        rows.append(
            {"files": n_files, "samples": n_files * n_samples, "s": usage.seconds, "GB": usage.private_gb}
        )
        shutil.rmtree(folder)
    print_table("prepare, 10,000 genes", rows)


def archs4(n_chosen: int = 5000, n_genes: int = 67_186) -> None:
    """A ninth of the samples of a file in ARCHS4's layout, beside h5py reading just those."""
    HERE.mkdir(parents=True, exist_ok=True)
    path, rng = HERE / f"archs4-{n_chosen}.h5", np.random.default_rng(0)
    ids = np.char.add("GSM", np.arange(9 * n_chosen).astype(str)).astype(object)
    chosen = np.sort(rng.choice(len(ids), n_chosen, replace=False))
    (table := HERE / "chosen.tsv").write_text("\n".join(["sample", *ids[chosen]]))
    if not path.exists():
        means = rng.lognormal(1, 3, n_genes).clip(max=1e6)
        with h5py.File(path, "w") as file:
            shape = n_genes, len(ids)
            counts = file.create_dataset(
                "data/expression", shape, np.uint32, chunks=(2000, 1), compression="gzip"
            )
            for column in chosen:  # the others are never read, so they stay empty
                counts[:, column] = rng.poisson(means * rng.lognormal(0, 0.7, n_genes))
            file["meta/genes/symbol"] = [f"gene{number % 62_548}" for number in range(n_genes)]
            file["meta/samples/geo_accession"] = file["meta/samples/title"] = ids
            file["meta/samples/series_id"] = [f"GSE{number // 40}" for number in range(len(ids))]
    start = time.process_time()
    with h5py.File(path) as file:
        for column in chosen:
            file["data/expression"][:, column]
    reading = time.process_time() - start
    before = sum(os.times()[2:4])
    usage = run_process(DR_MODELS, "prepare", path, "--samples", table, "-o", HERE / "a.h5", "--overwrite")
    minutes = {"h5py alone": reading, "prepare": sum(os.times()[2:4]) - before}
    row = {name: seconds * 100_000 / n_chosen / 60 for name, seconds in minutes.items()}
    print_table(
        f"CPU-minutes for 100,000 samples, scaled from {n_chosen:,}", [row | {"GB": usage.private_gb}]
    )


def trained(name: str, inputs: list[Path | str], *settings: str) -> Path:
    """The folder of an encoder of what `prepare` makes of these inputs."""
    HERE.mkdir(parents=True, exist_ok=True)
    if not (encoder := HERE / "checkpoints" / name / "encoder").exists():
        commands: list[list[str | Path]] = [
            ["prepare", *inputs, "-o", f"{name}.h5", "--overwrite"],
            ["train", *settings, f"data.path={name}.h5", f"name={name}"],
            ["evaluate", f"run=checkpoints/{name}"],
        ]
        for command in commands:
            subprocess.run([DR_MODELS, *command], cwd=HERE, check=True, capture_output=True)
    return encoder


def encode() -> None:
    """100 samples through an autoencoder of the default size, trained for one epoch on the real studies."""
    studies = [*sorted(STUDIES.glob("*.h5")), f"--genes={STUDIES / 'common_genes.txt'}"]
    encoder = trained("ae", studies, "model=ae", "trainer.max_epochs=1")
    read_expression(STUDIES / "TCGA-HNSC.h5").head(100).T.round(3).to_csv(HERE / "study.tsv", sep="\t")
    inputs: dict[str, list[str | Path]] = {
        "100 samples, TSV": [HERE / "study.tsv"],
        "30 samples, series matrix and platform": [
            FORMATS / "GSE55235_series_matrix.txt.gz",
            f"--probes={FORMATS / 'GPL96.txt.gz'}",
        ],
    }
    rows = []
    for name, words in inputs.items():
        command = [DR_MODELS, "encode", encoder, *words, "-o", HERE / "latent.tsv", "--overwrite"]
        rows.append({"input": name, "s": min(run_process(*command).seconds for _ in range(3))})
    print_table("encode, as a whole process", rows)


def duplicates() -> None:
    """Both error rates on the real studies, in which no sample occurs twice."""
    genes = (STUDIES / "common_genes.txt").read_text().split()
    studies = {path.stem: align_genes(read_expression(path), genes) for path in sorted(STUDIES.glob("*.h5"))}
    values = np.concatenate(list(studies.values()))
    study_of = np.repeat(list(studies), [len(part) for part in studies.values()])
    prints = fingerprint(values, genes)
    # Every pair within a study, which is where different samples are most alike.
    left, right = np.nonzero((study_of[:, None] == study_of) & ~np.eye(len(prints), dtype=bool))
    parts = np.array_split(np.arange(len(left)), 200)
    closest = min(roughness(prints[left[part]], prints[right[part]]).min() for part in parts)
    n_false = (first_copies(prints) != np.arange(len(prints))).sum()
    print(f"\nFalse copies among {len(prints)} samples: {n_false}.", end=" ")
    print(f"Least roughness of {len(left) // 2} pairs within studies: {closest:.4f} (tolerance {TOLERANCE}).")

    rng, everyone = np.random.default_rng(0), np.arange(len(values))
    cases = {
        "identical": (values, everyone),
        "rounded to 2 decimals": (values.round(2), everyone),
        "rescaled, log2(3x + 1)": (np.log2(3 * np.maximum(2**values - 1, 0) + 1), everyone),
        "half of the genes missing": (np.where(rng.random(len(genes)) < 0.5, np.nan, values), everyone),
        "a tenth of the genes changed": (
            values + (rng.random(len(genes)) < 0.1) * rng.normal(size=values.shape),
            everyone,
        ),
    }
    platforms = {
        "GSE55235": "GPL96.txt.gz",
        "GSE55457": "GPL96.txt.gz",
        "GSE7621": "GPL570_probe_to_symbol.tsv",
    }
    for study, platform in platforms.items():
        series = to_log2(read_expression(next(FORMATS.glob(f"{study}_*")), FORMATS / platform))
        series = series.loc[read_expression(STUDIES / f"{study}.h5").index]
        cases[f"{study} from GEO, other probes"] = align_genes(series, genes), everyone[study_of == study]
    rows = []
    for name, (copies, truth) in cases.items():
        found = find_copies(fingerprint(copies, genes), prints)
        wrong = ((found >= 0) & (found != truth)).sum()
        rows.append({"copy": name, "samples": len(truth), "found": (found == truth).sum(), "wrong": wrong})
    print_table("Copies found among the real samples", rows)


def sketch() -> None:
    """Overlap as an exported encoder finds it."""
    genes, rng = (STUDIES / "common_genes.txt").read_text().split(), np.random.default_rng(0)
    paths = sorted(STUDIES.parent.glob("[sc]*/*.h5"))
    values = np.concatenate([align_genes(read_expression(path), genes) for path in paths])
    own = values[is_own := rng.random(len(values)) < 0.6]
    made = Sketch.of(TrainingSamples(["private"] * len(own), fingerprint(own, genes)))
    cases = {
        "the other samples": values[~is_own],
        "identical": own,
        "rounded to 2 decimals": own.round(2),
        "rounded to 1 decimal": own.round(1),
        "shifted": own + 0.37,
        "half of the genes missing": np.where(rng.random(len(genes)) < 0.5, np.nan, own),
        "a tenth of the genes changed": own + (rng.random(len(genes)) < 0.1) * rng.normal(size=own.shape),
    }
    found = {
        name: made.contain(["other"] * len(each), fingerprint(each, genes)) for name, each in cases.items()
    }
    print_table(
        "Found in the sketch",
        [{"samples": name, "of": len(f), "found": f.sum()} for name, f in found.items()],
    )


def scales() -> None:
    """What becomes of real studies on other scales, through a PCA of them all."""
    ratios = ("GSE1992", "GSE4335", "GSE51088", "Tomlins2007", "GSE30528", "GSE62525")
    paths = [*sorted(STUDIES.glob("*.h5")), *sorted(STUDIES.with_name("cohorts").glob("*.h5"))]
    paths = [path for path in paths if path.stem not in ratios]
    folder = trained("pca", paths, "model=pca", "model.n_latent=64")
    encoder, outcomes = load_encoder(folder), []
    for path in paths:
        log2 = load_study(path).expression[:30].astype(float)
        log2.attrs = {}
        forms = {
            "log2": log2,
            "ln": log2 * np.log(2),
            "log10": log2 * np.log10(2),
            "centred": log2 - log2.mean(),
        }
        for form, values in (forms | {"standardised": forms["centred"] / (log2.std() + 1e-9)}).items():
            try:
                encoder.transform(found := load_study(values).expression)
                outcomes.append((form, "right" if np.allclose(found, log2, atol=0.02) else "wrong"))
            except UserError:
                outcomes.append((form, "refused"))
    counts = pd.crosstab(*map(np.array, zip(*outcomes, strict=True))).rename_axis("values").reset_index()
    print_table("Studies on other scales", counts.to_dict("records"))


def duplicates_scaling() -> None:
    rows = []
    for n_samples in (14_000, 140_000):
        table = simulated(n_samples, 400)
        prints = fingerprint(table.to_numpy(), table.columns)
        prints[-1000:] = prints[:1000] + 1
        start = time.process_time()
        first = first_copies(prints)
        seconds = time.process_time() - start
        found, wrong = (first[-1000:] == np.arange(1000)).sum(), (first != np.arange(n_samples))[:-1000].sum()
        rows.append({"samples": n_samples, "CPU s": seconds, "found of 1,000": found, "wrong": wrong})
    print_table("Finding copies among simulated samples of one tissue", rows)


if __name__ == "__main__":
    logging.disable(logging.INFO)
    run_parts(text, encode, prepare, archs4, scales, sketch, duplicates, duplicates_scaling)
