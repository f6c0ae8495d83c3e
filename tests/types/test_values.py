"""Values cannot be changed, and can be sent to another process."""

import collections
import copy
import pickle
import re
from pathlib import Path

import pytest
from support import metric, page_of

import tfmetrics
from tfmetrics.exporter.options._declarations import FOR_START
from tfmetrics.exporter.options._options import resolve

VALUES = {
    "snapshot": lambda: tfmetrics.Snapshot([metric("/a", {("x",): tfmetrics.Histogram()}, ["l"])]),
    "family": lambda: page_of([metric("/a", {("x",): 1}, ["l"])]).collect().families[0],
    "options": lambda: resolve({"labels": {"a": "b"}}, FOR_START),
}


@pytest.mark.parametrize("name", VALUES)
def test_a_value_survives_pickling_and_copying(name):
    value = VALUES[name]()
    assert pickle.loads(pickle.dumps(value)) == copy.deepcopy(value) == value


def test_a_real_snapshot_survives_pickling(path):
    tfmetrics.Counter(path, "Help.", "label").get_cell("a").increase_by(3)
    snapshot = tfmetrics.snapshot()
    again = pickle.loads(pickle.dumps(snapshot))
    assert again[path].cells == {("a",): 3}
    assert repr(list(again.values())) == repr(list(snapshot.values()))  # NaN equals nothing


@pytest.mark.parametrize(
    "mapping",
    [
        lambda: VALUES["snapshot"]()["/a"].cells,
        lambda: VALUES["family"]().cells,
        lambda: VALUES["family"]().constant_labels,
        lambda: VALUES["options"]().labels,
    ],
)
def test_no_mapping_inside_can_be_changed_even_after_pickling(mapping):
    for each in (mapping(), pickle.loads(pickle.dumps(mapping()))):
        for change in (each.clear, lambda each=each: each.update(a=1), each.popitem):
            with pytest.raises(TypeError):
                change()
        with pytest.raises(TypeError):
            each["a"] = 1


def test_no_class_name_is_defined_twice():
    sources = Path(tfmetrics.__file__).parent.rglob("*.py")
    names = [n for each in sources for n in re.findall(r"(?m)^class _?(\w+)", each.read_text())]
    assert [name for name, count in collections.Counter(names).items() if count > 1] == []
