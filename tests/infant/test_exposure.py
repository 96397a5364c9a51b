from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from babblekit.infant.exposure import group_by_month

SPEAKERS = st.sampled_from("ab")
AGES_MONTHS = st.none() | st.floats(0, 15)
DURATIONS_SECONDS = st.floats(0.2, 9)


@given(st.lists(st.tuples(SPEAKERS, AGES_MONTHS, DURATIONS_SECONDS), max_size=60))
def test_group_by_month_assigns_each_utterance_once_and_at_its_age(descriptions):
    items = [
        SimpleNamespace(
            index=index,
            recording=SimpleNamespace(speaker=speaker, age_months=age_months),
            utterance=SimpleNamespace(seconds=seconds),
        )
        for index, (speaker, age_months, seconds) in enumerate(descriptions)
    ]

    months = group_by_month(items, 12)

    expected_indices = [item.index for item in items if (item.recording.age_months or 0) <= 12]
    assert sorted(item.index for month_items in months for item in month_items) == expected_indices
    for month_index, month_items in enumerate(months):
        ages = [item.recording.age_months for item in month_items if item.recording.age_months is not None]
        assert all(month_index <= age <= month_index + 1 for age in ages)
