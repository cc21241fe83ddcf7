"""Tune's callbacks, such as experiment trackers, as an experiment names them."""

from typing import Annotated, Any

from pydantic import ConfigDict, model_validator

from irslab.config.base import Settings
from irslab.config.plugins import name_or_import_path

TRACKERS = {
    "wandb": "ray.air.integrations.wandb:WandbLoggerCallback",
    "mlflow": "ray.air.integrations.mlflow:MLflowLoggerCallback",
    "csv": "ray.tune.logger:CSVLoggerCallback",
    "json": "ray.tune.logger:JsonLoggerCallback",
}


class Tracker(Settings):
    """A name or an import path; or a mapping with that as its `type`, and the class's keywords."""

    model_config = ConfigDict(extra="allow")

    type: Annotated[str, name_or_import_path("callback", TRACKERS)]

    @property
    def import_path(self) -> str:
        return TRACKERS.get(self.type, self.type)

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"type": data} if isinstance(data, str) else data
