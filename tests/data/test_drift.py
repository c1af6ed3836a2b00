"""Which days stop a run, and which do not."""

import numpy as np
import pytest

import tfattnrec as ta
from tfattnrec.config import DataConfig, PipelineConfig
from tfattnrec.data.drift import check_drift
from tfattnrec.data.log import Log
from tfattnrec.data.profiles import Profiler
from tfattnrec.data.surveying import survey

SETTINGS = {
    "features": ["device", "battery", "look", "tags", "campaign_id", "weekday", "is_paid"],
    "item_features": ["category"],
    "history_features": ["dwell"],
    "weight": "w",
}


@pytest.fixture
def profiles(days, write_days, tmp_path):
    """Of the first days, with the last one changed."""

    def of(count, change=lambda day: day, window=4):
        chosen = [
            day.assign(
                campaign_id=day["slot"],
                weekday=number % 7,
                is_paid=day.index % 10 == 0,
                w=1 + (day["label"] == 0),
            )
            for number, day in enumerate(days[:count])
        ]
        folder = write_days(tmp_path / str(count), [*chosen[:-1], change(chosen[-1])])
        config = DataConfig.parse({**SETTINGS, "window": window})
        log = Log.open({"data": folder}, config)
        profiler = Profiler(log)
        return profiler.profiles(survey(log, config, profiler.add)), log.columns

    return of


def check(today, yesterday=((), None), **limits):
    check_drift(today[0], yesterday[0], today[1], PipelineConfig(**limits))


def with_new_ids(day, **more):
    new = {name: "new-" + day[name].astype(str) for name in ("user_id", "item_id", "campaign_id")}
    return day.assign(**new | more)


BROKEN = {
    "device": (lambda day: day.assign(device="tv"), r"is 'tv' in 100% of the events, against 0%"),
    "battery": (lambda day: day.assign(battery=day["battery"] * 100), "is at most"),
    "dwell": (lambda day: day.assign(dwell=np.nan), "is empty in 100% of the events, against 0%"),
    "look": (lambda day: day.assign(look="0.0|0.0|0.0"), "is at most 0 in 100%"),
    "tags": (lambda day: day.assign(tags=day["tags"] + "|t9"), "is 't9' in 100%"),
    "category": (lambda day: with_new_ids(day, category=""), "is empty in 100%"),
    "campaign_id": (lambda day: day.assign(campaign_id=-1), "its most frequent id in 100%"),
    "user_id": (lambda day: day.assign(user_id="null"), "its most frequent id in 100%"),
    "weekday": (lambda day: day.assign(weekday=""), "is empty in 100%"),
    "is_paid": (lambda day: day.assign(is_paid=~day["is_paid"]), "in .0% of the events"),
    "w": (lambda day: day.assign(w=1), "is at most 1 in 100%"),
    "timestamp": (lambda day: day.assign(timestamp=day["timestamp"] + 365 * 86_400), "3.. times"),
    "label": (lambda day: day.assign(label=day["label"] * (day.index % 5 == 0)), "click rate is"),
}


@pytest.mark.parametrize("first_run", [True, False])
@pytest.mark.parametrize("column", BROKEN)
def test_a_sharp_change_is_named_and_can_be_allowed(profiles, column, first_run):
    change, message = BROKEN[column]
    today, yesterday = profiles(6, change), ((), None) if first_run else profiles(5)
    with pytest.raises(ta.InputError, match=f"^day-6.csv: column '{column}' .*{message}"):
        check(today, yesterday)
    check(today, yesterday, may_drift=[column.upper()])


@pytest.mark.parametrize("window", [4, 8, 10])
def test_ordinary_days_pass_though_the_weekday_changes(profiles, window):
    check(profiles(11, window=window))
    check(profiles(12, window=window), profiles(11, window=window))


def test_new_ids_alone_pass(profiles):
    check(profiles(6, with_new_ids), profiles(5))


def test_a_moderate_change_passes_until_the_limit_is_lowered(profiles):
    today = profiles(6, lambda day: day.assign(battery=day["battery"] + 0.22))
    check(today, profiles(5))
    with pytest.raises(ta.InputError, match="column 'battery'"):
        check(today, profiles(5), max_drift=0.1)


def test_chance_in_a_small_span_is_no_drift(profiles):
    def few(day):
        return day[day["device"] == "phone"][:8].assign(label=[0, 1] * 4)

    today, yesterday = profiles(6, few), profiles(5)
    with pytest.raises(ta.InputError, match="It has 8 rows, against"):
        check(today, yesterday)
    check(today, yesterday, may_drift=["rows"])


def test_two_broken_days_do_not_vouch_for_each_other_but_an_accepted_one_does(profiles):
    (*good, broken), columns = profiles(6, BROKEN["device"][0])
    again = broken.model_copy(update={"name": "day-7.csv", "time": broken.time + 10**9})
    with pytest.raises(ta.InputError, match=r"day-6\.csv: column 'device'"):
        check(([*good, broken, again], columns), (good, None))
    check(([*good, broken, again], columns), ([*good, broken], None))
