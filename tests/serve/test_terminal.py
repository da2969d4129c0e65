"""The summary in a terminal, on summaries with known figures."""

import io
import re

from tests.serve.snapshots import binary_summary, classes_summary, multilabel_summary
from unflip.report.terminal import show_summary


def printed(summary):
    stream = io.StringIO()
    show_summary(summary, stream)
    return re.sub(r"[ \n]+", " ", stream.getvalue())


def test_it_ends_with_the_verdict_the_quality_and_what_to_do():
    assert printed(binary_summary()).endswith(
        "Verdict Healthy. Quality Estimated accuracy 90.0% (88.0% to 92.0%), against 60.0% for a "
        "trivial guess. Estimates rest on 12 audits. About 480 more would halve the interval. "
        "To do The audit queue holds 1 event. Fill in audit_label for each, and give the answers "
        "with --labels. "
    )


def test_thresholds_are_listed_only_where_there_is_a_choice_to_make():
    rare = {"accuracy": 0.99, "positive_share": 0.01, "beaten": True}
    assert "0.75 30.0% 97.0% (95% to 99%) 65.0% (63% to 67%)" in printed(
        binary_summary(trivial=rare)
    )
    assert "threshold" not in printed(binary_summary())


def test_the_threshold_in_use_is_printed():
    decision = {"threshold": None, "flag_share": 0.02, "utility": "accuracy", "in_use": 0.371}
    assert "flags 2.0% of events, now those above 0.371" in printed(
        binary_summary(decision=decision)
    )


def test_a_tag_that_cannot_be_judged_is_named_and_not_ranked():
    summary = multilabel_summary()
    summary["labels"]["dog"] |= {"missing": None, "spurious": None}
    assert "owl 16.7% missing Not judged only audits can judge these tags: dog" in printed(summary)


def test_a_record_is_counted_once_however_many_passes_read_it():
    assert "Events 5,000 read: 4,950 learned" in printed(binary_summary(passes=2))


def test_the_worst_labellers_and_tags_come_first_and_their_names_stay_text():
    name = "[bold]\x1b[2J"
    assert "[bold]\\x1b[2J 400 0.600 0.700" in printed(classes_summary(labellers=["ann", name]))
    assert re.search("bob 400 .* ann 400", printed(classes_summary()))
    assert "Dirtiest tags owl 16.7% missing, dog 8.3% missing" in printed(multilabel_summary())
