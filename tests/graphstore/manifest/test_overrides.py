"""The partition of `--set` options between the manifest and the model."""

from graphstore.manifest import split_overrides


def test_graph_is_a_model_option_only_with_a_boolean_value():
    assert split_overrides({"graph": False, "link.titles": False}) == ({"link.titles": False}, {"graph": False})
    assert split_overrides({"graph": {"hops": 1}, "dim": 8}) == ({"graph": {"hops": 1}}, {"dim": 8})
