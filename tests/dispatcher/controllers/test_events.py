from dispatcher.controllers.events import LONGEST_BURST_SECONDS, BurstDetector


def after(changes_a_second, seconds):
    rush = BurstDetector()
    for number in range(changes_a_second * seconds):
        rush.note_change("llm", number / changes_a_second)
    return rush


def test_a_rush_takes_many_changes_and_ends_soon_after_them():
    assert not after(5, 10).is_on("llm", 10)
    assert after(20, 10).is_on("llm", 10)
    assert not after(20, 10).is_on("llm", 12)


def test_a_load_that_lasts_is_no_rush():
    assert not after(20, LONGEST_BURST_SECONDS + 2).is_on("llm", LONGEST_BURST_SECONDS + 2)


def test_a_namespace_with_no_part_in_a_rush_does_not_wait_for_it():
    assert not after(20, 10).is_on("vision", 10)
