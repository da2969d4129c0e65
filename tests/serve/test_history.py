"""What a job remembers of its past, on a clock that the tests set."""

from tests.serve.snapshots import binary_summary, classes_summary
from unflip.runtime.history import MAX_POINTS, ActivityTracker, History
from unflip.runtime.snapshot import Activity, Health


def add(history, time, events, last_record=None, **changes):
    health = Health(activity=Activity(last_record=last_record or time))
    history.add(binary_summary(events=events, **changes), health, time)


def test_a_restart_a_stall_and_a_silence_are_marked():
    history = History()
    for time in (1, 2, 100):
        add(history, time, time)
    history = History(history.points)
    add(history, 105, 105)
    for time in (150, 170):
        add(history, time, 105, last_record=105)
    assert [point["time"] for point in history.points if point["after_gap"]] == [100, 105]
    assert [point["time"] for point in history.points if point["is_idle"]] == [170]


def test_thinning_keeps_the_ends_of_a_gap_and_the_moment_of_an_alarm():
    history = History()
    for time in [*range(1, 102), *range(165, 1200)]:
        add(history, time, time, drift={"counts": {"quality": int(time >= 333)}})
    assert len(history.points) == MAX_POINTS
    assert {101, 165, 332, 333} <= {point["time"] for point in history.points}


def test_a_point_does_not_grow_with_the_classes():
    history = History()
    history.add(classes_summary([str(number) for number in range(500)]), Health(), 0)
    assert len(str(history.points)) < 1000


def test_the_pulse_knows_when_each_count_last_rose():
    pulse = ActivityTracker(binary_summary(), [], 0)
    alarmed = binary_summary(events=10_100, rejected=57, drift={"counts": {"rho_pos": 2}})
    pulse.note(binary_summary(), lag=9, lost=0, now=1)
    pulse.note(alarmed, lag=5, lost=3, now=10)
    seen = pulse.note(alarmed, lag=5, lost=3, now=20)
    assert seen == Activity(0, 10, 0, 10, {"rho_pos": 10}, 100, 50, -4)
    assert pulse.note(alarmed, lag=5, lost=3, now=400).recent_rejected == 0


def test_a_restart_does_not_end_a_silence():
    history = History()
    for time, events in ((1, 9_000), (2, 10_000), (50, 10_000)):
        add(history, time, events)
    pulse = ActivityTracker(binary_summary(), history.points, 500)
    assert pulse.note(binary_summary(), 0, 0, 501).last_record == 2


def test_a_restart_does_not_end_a_fresh_alarm():
    alarmed, history = binary_summary(), History()
    history.add(alarmed, Health(activity=Activity(last_alarms={"rho_pos": 40})), 50)
    seen = ActivityTracker(alarmed, history.points, 60).note(alarmed, 0, 0, 61)
    assert seen.last_alarms == {"rho_pos": 40}


def test_an_alarm_that_only_the_checkpoint_saw_dates_from_the_restart():
    history = History()
    add(history, 50, 9000, drift={"counts": {"rho_pos": 0}})
    seen = ActivityTracker(binary_summary(), history.points, 60).note(binary_summary(), 0, 0, 61)
    assert seen.last_alarms == {"rho_pos": 60}
