import shutil

import pytest
import tensorflow as tf

import tfattnrec as ta
from tfattnrec.folders import versions


@pytest.fixture
def base(publish_copy, tmp_path):
    model = tf.Module()
    model.bias = tf.Variable(1.0)
    add = tf.function(lambda x: {"y": x + model.bias}, [tf.TensorSpec([None], name="x")])
    tf.saved_model.save(model, str(tmp_path / "model"), add)
    for _ in range(4):
        publish_copy(tmp_path / "model", tmp_path / "base")
    return tmp_path / "base"


def test_each_call_goes_one_further_back_and_no_number_is_used_twice(publish_copy, base):
    assert [ta.roll_back(base).name for _ in range(2)] == ["3", "2"]
    assert sorted(versions(base)) == [1, 2]
    assert publish_copy(base / "4.rolled-back", base).name == "5"
    assert ta.roll_back(base, to=1) == base / "1"
    with pytest.raises(ta.InputError, match="no earlier version"):
        ta.roll_back(base)
    assert len(list(base.glob("*/saved_model.pb"))) == 5


def test_nothing_changes_unless_the_version_is_there_and_loads(base):
    with pytest.raises(ta.InputError, match="can go back to 1, 2, 3, but not 4"):
        ta.roll_back(base, to=4)
    with pytest.raises(ta.InputError, match=r"Did you mean .*base\?"):
        ta.roll_back(base.parent)
    shutil.rmtree(base / "3/variables")
    with pytest.raises(ta.InputError, match=r"Cannot load .*/3: "):
        ta.roll_back(base)
    assert sorted(versions(base)) == [1, 2, 3, 4]
