"""`Advisor` accepts the usual spellings of an argument, and names the parameter of any other."""

import re

import numpy as np
import pandas as pd
import pytest

from graphstore.errors import InputError
from graphstore.snapshot.types import ASSISTANT
from models.advisor import Advisor, Turn

MESSAGE = "I loved Alien"


@pytest.mark.parametrize(
    ("arguments", "canonical_arguments"),
    [
        ({"said": MESSAGE}, {"said": [MESSAGE]}),
        ({"said": Turn(MESSAGE)}, {"said": [MESSAGE]}),
        ({"said": np.array([MESSAGE, "no horror"])}, {"said": [MESSAGE, "no horror"]}),
        ({"said": [Turn("Try Heat", "assistant")]}, {"said": [Turn("Try Heat", ASSISTANT)]}),
        ({"said": Turn("the last one", shown=np.array([1, 2]))}, {"said": Turn("the last one", shown=["1", "2"])}),
        ({"said": None, "items": None, "exclude": None}, {}),
        ({"items": "112", "exclude": "12"}, {"items": ["112"], "exclude": ["12"]}),
        ({"items": 112, "exclude": pd.Series([1, 2])}, {"items": ["112"], "exclude": ["1", "2"]}),
        ({"k": np.int64(3), "tail": np.float32(0.5)}, {"k": 3, "tail": 0.5}),
    ],
)
def test_equivalent_arguments_give_same_answer(hycorec_advisor, arguments, canonical_arguments):
    assert hycorec_advisor.chat(**arguments) == hycorec_advisor.chat(**canonical_arguments)


def test_generators_are_read_once(hycorec_advisor):
    expected = hycorec_advisor.chat(["hello", "more"], items=["1"], exclude=["2"])
    assert hycorec_advisor.chat(iter(["hello", "more"]), items=iter([1]), exclude=iter([2])) == expected


def test_other_methods_accept_one_id_or_message(hycorec_advisor):
    assert list(hycorec_advisor.recommend_to("u12", exclude=12)) == list(
        hycorec_advisor.recommend_to(["u12"], exclude=["12"])
    )
    assert hycorec_advisor.hyperedges(1) == hycorec_advisor.hyperedges("1")
    assert len(hycorec_advisor.get_title_warnings("I loved Alien 5")) == 1
    assert hycorec_advisor.recommend(user=7).unknown_ids == ["7"]


@pytest.mark.parametrize(
    ("method", "arguments", "parameter"),
    [
        ("recommend", {"said": {"role": "user", "content": MESSAGE}}, "said"),
        ("recommend", {"said": {MESSAGE, "more"}}, "said"),
        ("recommend", {"said": MESSAGE.encode()}, "said"),
        ("recommend", {"said": [MESSAGE, None]}, "said[1]"),
        ("recommend", {"said": Turn(None)}, "said.text"),
        ("recommend", {"said": [Turn(MESSAGE, "system")]}, "said[0].role"),
        ("recommend", {"said": Turn(MESSAGE, shown={"1", "2"})}, "said.shown"),
        ("recommend", {"said": Turn(MESSAGE, shown=["1", None])}, "said.shown[1]"),
        ("recommend", {"user": ["u1"]}, "user"),
        ("recommend", {"items": {"1": 5, "2": 1}}, "items"),
        ("recommend", {"items": b"12"}, "items"),
        ("recommend", {"exclude": [1, float("nan")]}, "exclude[1]"),
        ("recommend", {"k": 2.5}, "k"),
        ("recommend", {"k": True}, "k"),
        ("recommend", {"tail": "1"}, "tail"),
        ("recommend_to", {"users": ["u1", None]}, "users[1]"),
        ("recommend_to", {"users": None}, "users"),
        ("recommend_to", {"users": "u1", "k": "5"}, "k"),
        ("search", {"text": None}, "text"),
        ("hyperedges", {"item_id": ["1"]}, "item_id"),
    ],
)
def test_wrong_type_names_parameter(hycorec_advisor, method, arguments, parameter):
    with pytest.raises(InputError, match=f"^{re.escape(parameter)} must be"):
        getattr(hycorec_advisor, method)(**arguments)


def test_run_directory_may_be_text_with_tilde(hycorec_advisor, trained_run, monkeypatch):
    monkeypatch.setenv("HOME", str(trained_run.parent))
    assert Advisor(f"~/{trained_run.name}").recommend(MESSAGE) == hycorec_advisor.recommend(MESSAGE)


def test_run_reference_gets_call_that_resolves_it():
    with pytest.raises(InputError, match=re.escape("Workspace.at().find_run('latest')")):
        Advisor("latest")
