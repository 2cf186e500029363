"""The served model learns all the data, while the reported figures come from a model that has not."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST
from models.advisor import Advisor
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics, read_run
from models.runs.all_data import replace_popularity
from models.runs.evaluate import evaluate_run
from models.runs.run import Run
from models.train import train_run
from tests.models import synthetic_shop
from tests.models.synthetic_shop import generate_dialogues, generate_orders, make_dialogue


@pytest.fixture
def train_shop(build_snapshot, tmp_path):
    """Return a function that trains `plan` on a shop with the given sources, and returns the run and its snapshot."""

    def train_plan(plan, **sources):
        snapshot_directory = build_snapshot(synthetic_shop.write_dataset(tmp_path, **sources))
        return train_run(snapshot_directory, tmp_path / "runs", plan, "cpu"), Snapshot.load(snapshot_directory)

    return train_plan


def get_item_ids(run_directory, **request):
    return [item.item_id for item in Advisor(run_directory).recommend(tail=0, **request)]


def get_training_count(ranker, item_id):
    return int(ranker.popularity.counts[ranker.graph.item_ids.index(item_id)])


def test_newest_dialogues_are_served_but_not_evaluated_on(train_shop, make_fast_plan):
    """The new products fill both the validation and the test split."""
    new_dialogues = [make_dialogue(f"n{index}", "new1", "new2") for index in range(60)]
    run_directory, snapshot = train_shop(make_fast_plan(epochs=8), dialogues=generate_dialogues(240) + new_dialogues)
    assert Advisor(run_directory).recommend("I liked Product new1", k=1)[0].item_id == "new2"
    record = read_run(run_directory)
    assert record["served"]["chosen"]["epochs"] > record["chosen"]["epochs"]
    metrics = read_metrics(run_directory)
    assert (metrics["split"], metrics["new"]["targets"]) == ("test", 30)
    assert evaluate_run(run_directory, device="cpu") == metrics
    evaluated = Run.load(run_directory, torch.device("cpu"), snapshot).ranker
    assert (get_training_count(evaluated, "new2"), get_training_count(Advisor(run_directory).ranker, "new2")) == (
        30,
        60,
    )


def test_test_split_named_by_files_stays_held_out(train_shop):
    dialogues = [dialogue | {"split": "train"} for dialogue in generate_dialogues(80)]
    dialogues += [make_dialogue(f"v{index}", "p0", "new1", split="valid") for index in range(10)]
    dialogues += [make_dialogue(f"t{index}", "p0", "new2", split="test") for index in range(10)]
    ranker = Advisor(train_shop(make_plan("ease"), dialogues=dialogues)[0]).ranker
    assert (get_training_count(ranker, "new1"), get_training_count(ranker, "new2")) == (10, 0)


def test_validation_split_is_served_if_test_split_has_no_targets(train_shop):
    dialogues = generate_dialogues(80) + [make_dialogue(f"v{index}", "new1", "new2") for index in range(10)]
    dialogues += [{"id": f"t{index}", "messages": [{"role": "user", "text": "Hello"}]} for index in range(10)]
    run_directory, _ = train_shop(make_plan("ease"), dialogues=dialogues)
    assert get_item_ids(run_directory, items=["new1"], k=1) == ["new2"]
    metrics = evaluate_run(run_directory, device="cpu")
    assert (metrics["split"], metrics["new"]["recall@1"]) == ("valid", 0)


def test_test_fold_is_served_with_its_popularity(train_shop):
    # A customer's only item is always in fold 0, the test fold.
    orders = generate_orders() + [(f"single{index}", "new1") for index in range(40)]
    run_directory, snapshot = train_shop(make_plan("awing", None, {"dim": 16, "epochs": 3}), interactions=orders)
    advisor = Advisor(run_directory)
    assert advisor.ranker.popularity.counts.sum() == len(orders)
    assert snapshot.graph.popularity_level[snapshot.graph.item_ids.index("new1")] == 1
    assert advisor.search("Product new1")[0].popularity_level == snapshot.graph.popularity_level.max()
    evaluated = Run.load(run_directory, torch.device("cpu"), snapshot).ranker
    assert evaluated.popularity.counts.sum() == np.count_nonzero(snapshot.interactions.split != TEST)
    assert (len(evaluated.members), len(advisor.ranker.members)) == (5, 2)


@pytest.mark.parametrize("options", [{}, {"dialogues": False}], ids=["from_dialogues", "from_interactions"])
def test_disliked_items_are_not_recommended(train_shop, options):
    ratings = [(customer, item, 5) for customer, item in generate_orders()]
    ratings += [("ann", "p0", 5), ("ann", "p1", 1), ("bob", "p1", 1)]
    rejection = {"id": "r", "user_id": "ann", "messages": [{"role": "user", "text": "I hated it", "items": []}]}
    rejection["messages"].append({"role": "user", "text": "I hated Product p2", "items": ["p2"]})
    run_directory, snapshot = train_shop(
        make_plan("ease", None, options), dialogues=[*generate_dialogues(40), rejection], interactions=ratings
    )
    all_items, advisor = set(snapshot.graph.item_ids), Advisor(run_directory)
    assert all_items - set(get_item_ids(run_directory, user="ann", k=100)) == {"p0", "p1", "p2"}
    missing_items = [all_items - {item.item_id for item in items} for items in advisor.recommend_to(["bob"], k=100)]
    assert missing_items == [{"p1"}]
    assert set(get_item_ids(run_directory, k=100)) == all_items


def test_dialogue_model_learns_from_orders(train_shop, make_fast_plan):
    """The dialogues cover three departments, and only the orders cover the other five."""
    dialogues = generate_dialogues(60, department_count=3)
    run_directory, _ = train_shop(make_fast_plan(epochs=4), dialogues=dialogues, interactions=generate_orders())
    advisor = Advisor(run_directory)
    for department in range(synthetic_shop.DEPARTMENT_COUNT):
        items = synthetic_shop.get_department_items(department)
        for request in ({"user": f"c{department}"}, {"said": f"I liked Product {items[0]}"}):
            assert {item.item_id for item in advisor.recommend(k=3, tail=0, **request)} <= set(items), request


def test_replaced_popularity_keeps_level_sizes_and_ties(sample):
    graph = replace(sample.graph, popularity_level=np.array([1, 1, 2, 2, 3, 3]))
    assert replace_popularity(graph, np.array([9, 8, 1, 2, 5, 4])).popularity_level.tolist() == [3, 3, 1, 1, 2, 2]
    assert replace_popularity(graph, np.array([0, 0, 0, 7, 7, 3])).popularity_level.tolist() == [1, 1, 1, 3, 3, 2]
