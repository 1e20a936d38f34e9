from hypothesis import given
from hypothesis import strategies as st

from tuneline.pareto import layers, ranks


def beats(one, other):
    return one != other and all(a <= b for a, b in zip(one, other, strict=True))


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=25))
def test_each_layer_is_what_nothing_left_beats(vectors):
    left = set(range(len(vectors)))
    for layer in layers(vectors):
        assert set(layer) == {n for n in left if not any(beats(vectors[m], vectors[n]) for m in left)}
        left -= set(layer)
    assert not left


def test_within_a_layer_the_ends_come_first_and_the_crowded_last():
    found = ranks([(1, 9), (0, 10), (10, 0), (2, 8), (10, 10)])
    assert sorted(range(5), key=found.__getitem__) == [1, 2, 3, 0, 4]
