"""Promoted models: every version is kept, and one pointer says which is current."""

from tuneline.models.model_folder import Decision, Version
from tuneline.models.model_history import ModelEvent
from tuneline.models.model_registry import ModelRegistry, current_path
from tuneline.models.promotion_rule import Scores as Scores
from tuneline.models.promotion_rule import check_rule as check_rule

__all__ = ["Decision", "ModelEvent", "ModelRegistry", "Version", "current_path"]
