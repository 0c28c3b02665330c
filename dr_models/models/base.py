"""What every model has in common."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar, Self

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from dr_models.compendium.batches import Batch, Batching, GeneExamples
from dr_models.compendium.budget import MemoryBudget
from dr_models.compendium.datamodule import CompendiumDataModule
from dr_models.compendium.matrix import GeneScaling, SplitMatrix
from dr_models.compendium.splits import Part
from dr_models.errors import UserError
from dr_models.models.checkpoint import FORMAT_VERSION, SavedModel, upgrade, verify_checksums
from dr_models.models.progress import Progress
from dr_models.models.study_errors import StudyErrors
from dr_models.networks.base import Network
from dr_models.networks.registry import build_network
from dr_models.numerics.pca import values_needed
from dr_models.numerics.ranks import ALONE

log = logging.getLogger(__name__)

FOR_PCA = "the PCA (keep fewer genes with prepare --genes)"
_COPIES_OF_WEIGHTS = 6  # themselves, gradients, two moments, Lookahead's, and the best so far
_NEW_STUDIES = "new studies"


class EncoderModel(LightningModule):
    """A network, how it starts, and how it is scored. The network is made once the data are known.

    Each validation logs `validation/mse` and `validation/score`, the latter also as `val_loss`.
    """

    FREE_ON_RESUME: ClassVar[frozenset[str]] = frozenset()  # the settings that a resumed run may change
    starts_from_pca = True

    network: Network
    architecture: dict[str, Any]

    def __init__(self) -> None:
        super().__init__()
        self.save_hyperparameters()  # those of every subclass
        self.seed: int | None = None  # left open, it follows torch's
        self.scaling: GeneScaling | None = None
        self.progress = Progress()
        self.details: dict[str, Any] = {}  # plain values, for the report and the sweep's table
        self.ranks = ALONE
        self._sums: dict[str, Any] = {}
        self._by_study: StudyErrors | None = None

    # What a subclass defines

    def plan(self, n_genes: int, rank: int) -> dict[str, Any]:
        """A registered network's `name` and its arguments, for a training matrix of this width and rank."""
        raise NotImplementedError

    def start(self, matrix: SplitMatrix) -> None:
        """Make the network, with the weights that it has before any training step."""
        self.build(self._first_plan(matrix.training.shape))

    def validation_sums(self, batch: Batch) -> dict[str, Tensor]:
        """Sums over this rank's rows, or one value a row; `validation_scores` gets their totals."""
        return {"squared_error": batch.row_errors(self.network(batch.inputs))}

    def validation_scores(self, sums: dict[str, float]) -> dict[str, float]:
        """`sums` also has `n_rows` and `n_values`. The lowest `score` marks the best weights."""
        mse = sums["squared_error"] / sums["n_values"]
        return {"score": sums.get("mse_of_studies", mse), "mse": mse}

    def batching(self, matrix: SplitMatrix, may_hold: Callable[[int], bool]) -> Batching:
        """`may_hold` says whether so many bytes may be copied to the device."""
        return Batching(GeneExamples(matrix), model=self)

    # Meeting the data

    def setup(self, stage: str) -> None:
        self.prepare(self.trainer.datamodule)  # type: ignore[attr-defined]

    def prepare(self, data: CompendiumDataModule) -> None:
        """Make the network unless there is one, and tell `data` which batches it takes."""
        if not isinstance(data, CompendiumDataModule):
            raise UserError(
                f"Give the Trainer datamodule=CompendiumDataModule(...) with {type(self).__name__}."
            )
        if data.batching and data.batching.model is self:
            return
        self.ranks, data.batching = data.ranks, None
        if self.seed is None:
            self.seed = self.trainer.strategy.broadcast(torch.initial_seed() % 2**32)
        matrix = data.matrix
        budget = self.memory_budget(data, len(matrix.genes), has_weights=self.scaling is not None)
        if not matrix.is_held and budget.may_hold(matrix.n_bytes):
            matrix.hold()
        if self.scaling is None:
            torch.manual_seed(self.seed)
            self.start(matrix)
            self.scaling = matrix.scaling
        self.check_fitted_on(matrix)
        if not self.progress.history:  # a fit keeps the kind of score that it began with
            self.details["validated_on"] = _validated_on(matrix)
        self._by_study = StudyErrors(matrix) if self.details.get("validated_on") == _NEW_STUDIES else None
        data.batching = self.batching(matrix, budget.may_hold)

    def check_fitted_on(self, matrix: SplitMatrix) -> None:
        if self.scaling is None:
            raise UserError("The model is not fitted. Fit it first, or load it with load_from_checkpoint.")
        if not self.scaling.matches(matrix.scaling):
            raise UserError(
                "The model was fitted on other training samples. Give the data module the data and settings "
                "of that fit. To fine-tune on other data, use train_encoder with init_from."
            )

    def build(self, architecture: dict[str, Any]) -> Any:
        self.architecture, self.network = architecture, build_network(architecture)
        asked, n_latent = self.hparams.get("n_latent"), self.network.n_latent
        if asked and asked > n_latent:
            log.warning("The training rows cannot support %d latents: using %d.", asked, n_latent)
            self.details["n_latent_asked"] = asked
        return self.network

    def _first_plan(self, shape: tuple[int, int]) -> dict[str, Any]:
        return self.plan(shape[1], min(shape[0] - 1, shape[1]))

    def memory_budget(self, data: CompendiumDataModule, n_genes: int, has_weights: bool) -> MemoryBudget:
        """What is left for copies of the data. A job that cannot fit is refused here."""
        n_training = int((data.parts == Part.TRAINING).sum())
        with torch.device("meta"):
            network = build_network(self._first_plan((n_training, n_genes)))
        needs = {purpose: 4 * n for purpose, n in self.memory_needs(network, n_training, n_genes).items()}
        if has_weights:  # then `start` is not called
            needs.pop(FOR_PCA, None)
        return MemoryBudget.plan(needs, data.device, self.trainer.num_devices, data.settings.stream)

    def memory_needs(self, network: Network, n_training: int, n_genes: int) -> dict[str, int]:
        """Float32 values on each device, by what they are for and the setting that lowers them."""
        n_values = _COPIES_OF_WEIGHTS * sum(weight.numel() for weight in network.parameters())
        n_values += 2 * sum(buffer.numel() for buffer in network.buffers())
        needs = {"the network (lower model.n_latent, or its layer sizes)": n_values}
        if self.starts_from_pca:
            needs[FOR_PCA] = values_needed(n_training, n_genes, self.trainer.strategy.root_device)
        return needs

    # Scoring

    def forward(self, genes: Tensor) -> Tensor:
        return self.network(genes)

    def validation_step(self, batch: Batch) -> None:
        errors = self._add_sums(batch)
        if self._by_study and errors.ndim:
            self._by_study.add(batch, errors)
        else:  # a model of one's own may give only their sum
            self._by_study = None

    def test_step(self, batch: Batch) -> None:
        self._add_sums(batch)

    def _add_sums(self, batch: Batch) -> Tensor:
        """Returns the batch's squared errors."""
        with torch.autocast(self.device.type, enabled=False):
            found = {name: part.double() for name, part in self.validation_sums(batch).items()}
        sums: dict[str, Any] = {name: part.sum() for name, part in found.items()}
        for name, part in (sums | {"n_rows": batch.n_rows, "n_values": batch.n_values}).items():
            self._sums[name] = self._sums.get(name, 0) + part
        return found["squared_error"]

    def on_validation_epoch_end(self) -> None:
        by_study = {"mse_of_studies": self._by_study.take_mean(self.ranks)} if self._by_study else {}
        scores = self.validation_scores(self._take_sums() | by_study)
        if self.trainer.sanity_checking:
            return
        record = {f"validation/{name}": value for name, value in scores.items()} | self.training_means()
        self.log_dict(record, sync_dist=True)
        self.log("val_loss", scores["score"], prog_bar=True, sync_dist=True)
        self.progress.history.append({"epoch": self.progress.epoch, "step": self.progress.step, **record})

    def on_test_epoch_end(self) -> None:
        sums = self._take_sums()
        self.log("test/mse", sums["squared_error"] / sums["n_values"], sync_dist=True)

    def training_means(self) -> dict[str, float]:
        """What to log of the training since this was last asked."""
        return {}

    def _take_sums(self) -> dict[str, float]:
        """Shards are not padded, so their sums are added; a mean of their means would be wrong."""
        sums, self._sums = self._sums, {}
        return {k: float(self.ranks.sum(v) if isinstance(v, Tensor) else v) for k, v in sums.items()}

    # Checkpoints

    def changing_state(self) -> dict[str, Tensor]:
        """The part of the state dict that training can change."""
        return self.state_dict()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        assert self.scaling is not None
        checkpoint.update(
            format_version=FORMAT_VERSION,
            architecture=self.architecture,
            genes=self.scaling.genes,
            scaler=self.scaling.scaler.state_dict(),
            details=self.details,
            seed=self.seed,
            progress=vars(self.progress) | {"history": list(self.progress.history)},
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        path = self._trainer and self.trainer.ckpt_path
        verify_checksums(path)
        upgrade(checkpoint, path or "The checkpoint")
        if (name := checkpoint["architecture"]["name"]) != self._first_plan(
            (2**16, len(checkpoint["genes"]))
        )["name"]:
            raise UserError(
                f"The checkpoint holds a {name} network, which is not that of {type(self).__name__}."
            )
        self.restore(SavedModel(checkpoint))
        fit_loop = self.progress.as_loop_state(checkpoint["global_step"])
        checkpoint["loops"] = {"fit_loop": fit_loop, "validate_loop": {}, "test_loop": {}, "predict_loop": {}}
        if path and (data := self.trainer.datamodule):  # type: ignore[attr-defined]
            data.batching = None  # it was made for the weights that have just been replaced
            self.prepare(data)

    def restore(self, saved: SavedModel) -> None:
        if getattr(self, "architecture", None) == saved["architecture"]:  # an optimizer may hold its weights
            self.network.load_state_dict(saved.network().state_dict())
        else:
            self.architecture, self.network = saved["architecture"], saved.network()
        self.scaling = saved.scaling()
        self.progress, self.details = Progress(**saved["progress"]), saved["details"]
        self.seed = self.seed if saved["seed"] is None else saved["seed"]

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        """Lightning's method, after checking the file's checksums."""
        verify_checksums(checkpoint_path)
        kwargs.setdefault("weights_only", True)
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)


def _validated_on(matrix: SplitMatrix) -> str:
    if not len(matrix.indices(Part.VALIDATION)):
        return "training samples"
    return _NEW_STUDIES if matrix.split == "study" else "new samples of known studies"


def supported_latents(asked: int, rank: int) -> int:
    """`asked`, or half the rank if it exceeds the rank: so many latents could store the rows whole."""
    return asked if asked <= rank else max(rank // 2, 1)
