"""Where a run starts from: its data and split, and an earlier state if it has one."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pytorch_lightning import Trainer

from dr_models.compendium.matrix import SplitMatrix
from dr_models.compendium.splits import Part, split_samples
from dr_models.compendium.survey import Survey, survey
from dr_models.encoder.samples import TrainingSamples
from dr_models.errors import UserError
from dr_models.models.base import EncoderModel
from dr_models.storage.cache import Cache
from dr_models.training import fine_tuning, memory
from dr_models.training.folder import Checkpoint, RunFolder
from dr_models.training.settings import refuse_changes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Origin:
    matrix: SplitMatrix
    budget: memory.Budget
    checkpoint: Checkpoint | None
    is_resumed: bool


def find_origin(
    settings: dict[str, Any], folder: RunFolder, model: EncoderModel, trainer: Trainer, stack: ExitStack
) -> Origin:
    """Nothing is written until all is checked; the folder then stays claimed for the life of `stack`."""
    data, device = settings["data"], trainer.strategy.root_device
    _refuse_overwriting(folder, settings["resume"])
    is_resumed = settings["resume"] and folder.has_work
    if is_resumed:
        refuse_changes(before := folder.settings(), settings, model.FREE_ON_RESUME)
        settings["init_from"] = before["init_from"]
    checkpoint = folder.load("last") if is_resumed and (folder.path / "last.ckpt").exists() else None
    parent = RunFolder(Path(settings["init_from"])) if settings["init_from"] and not checkpoint else None
    is_continued = checkpoint is not None
    if parent:
        checkpoint = fine_tuning.parents_weights(parent, settings, model)

    cache = Cache(Path(data["cache"]))
    found = survey(data["path"] and Path(data["path"]), cache)
    seen = TrainingSamples.read(parent.path) if parent else None
    parts = folder.parts(found) if is_resumed else _split(found, data, seen)
    counts = np.bincount(parts, minlength=3)
    n_genes = len(checkpoint["genes"]) if checkpoint else found.compendium.shape[1]
    needs = memory.needs(model, int(counts[Part.TRAINING]), n_genes, trainer.world_size, device)
    budget = memory.Budget.plan(needs, device, trainer.num_devices, data["stream"])

    trainer.strategy.barrier()  # every rank has now seen the folder as it was
    if trainer.is_global_zero:
        stack.enter_context(folder.claimed())
        _refuse_overwriting(folder, settings["resume"])
        if not is_resumed:
            training = parts == Part.TRAINING
            own = TrainingSamples(
                found.compendium.samples["sample"][training].tolist(), found.fingerprints[training]
            )
            folder.write_start(found, parts, seen + own if seen else own)
        folder.write_settings(settings)
    log.info(
        "%s: %d training, %d validation and %d test samples of %d genes.", folder.path, *counts[:3], n_genes
    )
    matrix = SplitMatrix(found, parts, cache, device, checkpoint.scaling() if checkpoint else None)
    if parent and checkpoint:
        matrix = SplitMatrix(found, parts, cache, device, fine_tuning.recentred(matrix, checkpoint))
    if budget.may_hold(matrix.n_bytes):
        matrix.hold()
    return Origin(matrix, budget, checkpoint, is_continued)


def _refuse_overwriting(folder: RunFolder, resume: bool) -> None:
    if folder.is_sweep:
        raise UserError(f"{folder.path} holds a sweep. Choose another name.")
    if outer := [path for path in folder.path.parents[:-1] if (path / "config.yaml").exists()]:
        raise UserError(f"{folder.path} would lie inside the run {outer[0]}. Choose another name.")
    if folder.has_work and not resume:
        raise UserError(
            f"{folder.path} already exists. Choose another name, or continue it with resume=true."
        )
    if resume and not folder.path.is_dir():
        raise UserError(f"There is no run {folder.path} to resume. Check the name, or leave out resume=true.")


def _split(found: Survey, data: dict[str, Any], known: TrainingSamples | None) -> np.ndarray:
    samples = found.compendium.samples
    seen = known.contain(samples["sample"], found.fingerprints) if known else None
    parts = split_samples(
        samples,
        found.first_copy,
        by=data["split"],
        shares=(data["validation"], data["test"]),
        exclude_studies=data["exclude_studies"],
        seed=data["seed"],
        seen=seen,
    )
    if seen is not None:
        fine_tuning.refuse_seen_exclusions(parts, seen)
    return parts
