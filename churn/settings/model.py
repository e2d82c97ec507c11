"""The [model] table of churn.toml."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from churn.settings.section import Section


class ModelSettings(Section):
    """Chooses the network. Every key after `seed` describes a plain one."""

    network: Literal["default", "plain"] = "default"
    seed: int = Field(default=0, ge=0)

    layers: tuple[PositiveInt, ...] = (32, 16)
    activation: Literal["relu", "tanh", "sigmoid", "elu", "silu"] = "relu"
    dropout: float = Field(default=0.0, ge=0, lt=1)
    initializer: Literal[
        "glorot_uniform",
        "glorot_normal",
        "he_uniform",
        "he_normal",
        "random_uniform",
        "random_normal",
    ] = "glorot_uniform"
    optimizer: Literal["adam", "adamw", "rmsprop", "sgd"] = "adam"
    # None is Keras's default for the optimizer.
    learning_rate: PositiveFloat | None = None
    batch_size: PositiveInt = 32
    epochs: PositiveInt = 100
    validation_share: float = Field(default=0.2, ge=0, le=0.5)
    # Epochs without a better validation loss before training stops. 0 runs every epoch.
    patience: int = Field(default=10, ge=0)
    scaling: Literal["standard", "min-max"] = "standard"
    encoding: Literal["one-hot", "drop-first", "ordinal"] = "one-hot"
    output: Literal["sigmoid", "softmax"] = "sigmoid"

    @model_validator(mode="after")
    def refuse_keys_that_would_be_ignored(self) -> Self:
        # Compared by value, so that a full dump of the default settings can be read back.
        changed = sorted(self.model_dump(exclude_defaults=True).keys() - {"network", "seed"})
        if self.network == "default" and changed:
            raise ValueError(f'{", ".join(changed)} can be set only with network = "plain"')
        return self
