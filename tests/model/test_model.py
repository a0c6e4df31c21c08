import dataclasses
import hashlib
import math
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recallcheck
from recallcheck import (
    DeterministicEmbedder,
    Entry,
    Hit,
    InvalidInput,
    ManualClock,
    Memory,
    Page,
    TableEmbedder,
    Traits,
)
from recallcheck.model.scoring import Scorer, exact_sums
from recallcheck.oracle.reference import true_score


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, recallcheck; print({'numpy', 'pytest', 'docker'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_public_name_resolves():
    assert all(getattr(recallcheck, name).__name__ == name for name in recallcheck.__all__)
    with pytest.raises(AttributeError):
        _ = recallcheck.Memroy


def test_values_are_frozen_and_pickle():
    memory = Memory(user_id="ann", content="x", metadata={"a": [1]})
    for value in memory, Hit(memory, 0.5), Page([memory], None), Entry({"a": 1}, 1):
        assert pickle.loads(pickle.dumps(value)) == value
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(value, dataclasses.fields(value)[0].name, None)


def test_a_memory_has_its_own_defaults():
    first, second = (Memory(user_id="ann", content="x") for _ in range(2))
    assert first.memory_id != second.memory_id
    assert first.metadata is not second.metadata
    assert first.created_at.tzinfo is UTC


def test_the_deterministic_embedder_never_changes():
    """Stored vectors would stop matching their queries."""
    vector = DeterministicEmbedder(384).embed("My cat is called Miso.")
    assert vector.dtype == np.float32
    assert hashlib.sha256(vector.astype("<f4").tobytes()).hexdigest()[:16] == "1d2f70b388a2a1db"


def test_its_vectors_are_unit_length_with_independent_components():
    vectors = DeterministicEmbedder(384).embed_batch([str(number) for number in range(500)])
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-6)
    assert np.linalg.matrix_rank(vectors) == 384
    assert np.abs(vectors[1:] @ vectors[0]).max() < 0.25


def test_the_table_embedder_names_what_it_lacks():
    embedder = TableEmbedder({"a": [3, 4], "short": [1]})
    assert embedder.embed_batch(["a", "a"]).tolist() == [[3, 4], [3, 4]]
    with pytest.raises(InvalidInput, match="'b'"):
        embedder.embed("b")
    with pytest.raises(InvalidInput, match="vector"):
        embedder.embed_batch(["a", "short"])


def test_the_manual_clock_moves_only_by_hand():
    start = datetime(2030, 1, 1, tzinfo=UTC)
    clock = ManualClock(start)
    clock.advance(1.5)
    clock.advance(timedelta(days=1))
    assert clock() == clock() == start + timedelta(days=1, seconds=1.5)
    with pytest.raises(InvalidInput, match="naive"):
        ManualClock(start.replace(tzinfo=None))


@pytest.mark.parametrize(
    "wrong", [{"ids": "int"}, {"metrics": "dot"}, {"metrics": ()}, {"min_recall": 0}]
)
def test_a_wrong_trait_is_named(wrong):
    with pytest.raises(InvalidInput, match=next(iter(wrong))):
        Traits(**wrong)


_component = st.floats(-(2.0**20), 2.0**20, width=32)
_vector = st.lists(_component, min_size=8, max_size=8).filter(lambda v: max(map(abs, v)) > 1e-6)


@settings(derandomize=True, database=None, deadline=None)
@given(_vector, _vector)
def test_scores_match_the_reference_and_exact_arithmetic(a, b):
    for metric in "cosine", "dot", "l2":
        score = Scorer(metric, np.float32(a))(np.float32(b))
        assert score.hex() == true_score(metric, a, b).hex()
    exact = sum(map(math.prod, zip(map(Fraction, a), map(Fraction, b), strict=True)))
    assert true_score("dot", a, b) == float(exact)


@pytest.mark.parametrize("width", [1, 2, 31, 32, 384, 16_000])
@pytest.mark.parametrize("spread", [0, 3, 40])
def test_exact_sums_have_the_bits_of_fsum(width, spread):
    rng = np.random.default_rng([width, spread])
    shape = 2, max(8, 2000 // width), width
    a, b = (rng.normal(size=shape) * 10.0 ** rng.uniform(-spread, 0, shape)).astype(np.float32)
    terms = a.astype(np.float64) * b
    terms[0], terms[1], terms[2] = 0, 1 - 2.0**-48, 2.0**-54
    terms[2, 0] = 1  # with three terms, the sum is halfway between two floats
    terms[3, width // 2 :] = -terms[3, : width - width // 2]
    terms[4] = -np.abs(terms[4]) * 1e30
    expected = [math.fsum(row).hex() for row in terms.tolist()]
    assert [one.hex() for one in exact_sums(terms)] == expected
