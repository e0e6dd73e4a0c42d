"""A table that can be read in two ways, between which only its author can decide."""

from collections.abc import Mapping
from typing import Any, Self

from ctp_engine.errors import InputError


class AmbiguousInput(InputError):
    """`answers` says, for each answer to the `question`, what the key `setting` must then be."""

    question: str
    setting: str
    answers: Mapping[str, Any]

    @classmethod
    def asking(cls, question: str, remedy: str, setting: str, answers: Mapping[str, Any]) -> Self:
        error = cls(f"{question} {remedy}")
        error.question, error.setting, error.answers = question, setting, answers
        return error


class UntimedVisits(AmbiguousInput):
    """Its `answers` are the visits' labels, each with its time if that is known, and None otherwise."""
