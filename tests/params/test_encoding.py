"""Values as text that Kubeflow Pipelines leaves alone."""

import re

from hypothesis import given
from strategies import json_values

from tuneline.params import decode, encode


@given(json_values)
def test_the_carrier_is_exact_and_holds_nothing_that_kfp_rewrites(value):
    text = encode([[value]])
    assert repr(decode(text)) == repr([[value]])
    assert not re.search(r"\$|\{\{|\[\[|python3|/kfp-workspace", text)
