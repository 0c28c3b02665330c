"""Where a run starts from: its split, and its own or another run's checkpoint if it has one."""

import logging
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.models.base import EncoderModel
from dr_models.models.gradient import GradientModel
from dr_models.training import fine_tuning
from dr_models.training.cluster import is_requeued
from dr_models.training.folder import RunFolder, training_samples
from dr_models.training.settings import TrainSettings

log = logging.getLogger(__name__)


def start_run(
    settings: TrainSettings,
    folder: RunFolder,
    model: EncoderModel,
    data: CompendiumDataModule,
    stack: ExitStack,
) -> None:
    """Nothing is written until all is checked; the folder then stays claimed for the life of `stack`."""
    if is_requeued() and folder.has_work:
        settings = replace(settings, resume=True)
    folder.check_free(settings.resume)
    is_resumed = settings.resume and folder.has_work
    if is_resumed:
        settings = settings.resuming(folder.settings())
    own = folder.load("last") if is_resumed and folder.checkpoint("last").exists() else None
    parent = RunFolder(settings.init_from) if settings.init_from and not own else None
    saved = fine_tuning.parents_weights(parent, model) if parent else own
    known = parent.training_samples() if parent else None
    data.parts = folder.parts(data.survey) if is_resumed else fine_tuning.split_avoiding(known, data)
    n_genes = len(saved["genes"]) if saved else data.survey.compendium.shape[1]
    is_restored = bool(own) and (isinstance(model, GradientModel) or not model.FREE_ON_RESUME)
    model.memory_budget(data, n_genes, has_weights=is_restored or bool(parent))

    model.trainer.strategy.barrier()  # every rank has now seen the folder as it was
    if model.trainer.is_global_zero:
        stack.enter_context(folder.claimed())
        folder.check_free(settings.resume)
        folder.write_settings(settings.to_mapping())  # first, since it marks the folder as a run's
        if not is_resumed:
            samples = training_samples(data)
            folder.write_split(data.survey, data.parts, known + samples if known else samples)
    counts = np.bincount(data.parts, minlength=3)[:3]
    log.info("%s: %d training, %d validation and %d test samples of %d genes.", folder.path, *counts, n_genes)
    if saved:
        data.use_scaling(saved.scaling())
    if own and is_restored:  # c-ICA starts again, since it may get more runs
        model.restore(own)
    elif parent and saved:
        data.use_scaling(fine_tuning.recentred(data.matrix, saved))
        model.architecture, model.network = saved["architecture"], saved.network()
        model.scaling, model.details = data.matrix.scaling, {"is_fine_tuned": True}
