"""`dr-models train`."""

import typer


def train(context: typer.Context) -> None:
    """Train an encoder on a compendium.

    Settings are Hydra overrides; `--cfg job` shows them all, and -m sweeps over lists.
    The models are ae, ae_plain, avae, cica, pca and programs; model._target_ names a class of your own.

    \b
    Examples:
      dr-models train model=ae data.path=compendium.h5 name=my-ae
      dr-models train model=cica data.path=compendium.h5 trainer=ddp trainer.devices=4
      dr-models train -m model=ae data.path=compendium.h5 model.n_latent=64,256
      dr-models train recipe=paper model=avae data.path=compendium.h5 logger=csv
      dr-models train name=my-ae resume=true trainer.max_epochs=400
    """
    from dr_models.cli.train_config import with_earlier_overrides
    from dr_models.cli.train_task import run_training

    run_training(with_earlier_overrides(context.args))
