"""Values that Katib, Kubeflow Pipelines or a shell might rewrite."""

from hypothesis import strategies as st

REWRITTEN = ["$$", "$(KFP_POD_NAME)", "{{workflow.name}}", "[[RunUUID]]", "python3", "/kfp-workspace"]
texts = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    [*REWRITTEN, "1", "true", "a b", '\\"']
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=4,
)
