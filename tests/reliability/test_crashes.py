from testbed.crashes import crash_test


def test_random_kills_under_mixed_work_lose_nothing(tmp_path):
    tally, faults = crash_test(tmp_path, kills=12, seed=0)
    assert faults == []
    assert tally["Results equal to their twins"] > 0
