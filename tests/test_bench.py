from qarcade.bench.suite import Suite


def test_a_run_that_ends_during_warm_up_gets_no_speed():
    lines = []
    Suite("breakout", "cpu", "auto", seconds=1e-6, say=lines.append).recipes(["laptop"])
    assert "Not measured" in lines[-1]
