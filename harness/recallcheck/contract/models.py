"""Rules for a store that is reopened with another embedding model."""

from typing import Any

from recallcheck.contract.check import check
from recallcheck.oracle.doubts import expect_a_plain_reopen
from recallcheck.oracle.models import expect_another_model
from recallcheck.oracle.scene import Scene
from recallcheck.oracle.vectors import DIM
from recallcheck.programs.troubles import Troubles

_NEEDS = ("recalls", "validation", "second_handle", "other_model")
_SINCE: dict[str, Any] = {"since": 4}


def _change(scene: Scene, *widths: int) -> None:
    Troubles(scene).fill(2)
    expect_a_plain_reopen(scene)
    for dim in widths:
        expect_another_model(scene, dim)


class Models:
    @check(*_NEEDS, "model_names", **_SINCE)
    def test_a_model_of_the_same_width_is_noticed(self, scene: Scene) -> None:
        """The store refuses it, or embeds its memories again. No memory is lost either way."""
        _change(scene, DIM)

    @check(*_NEEDS, **_SINCE)
    def test_a_model_of_another_width_loses_nothing(self, scene: Scene) -> None:
        """A narrower or a wider one is refused, or the memories are kept and found."""
        _change(scene, DIM // 2, DIM * 3 // 2)
