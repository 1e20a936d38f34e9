"""Checks a profile from end to end: cluster, rights, store, Katib, KFP, and the image in real pods."""

from tuneline.doctor.base import Check
from tuneline.doctor.examination import examine

__all__ = ["Check", "examine"]
