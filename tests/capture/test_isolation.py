import contextlib
import time

from tinygrad_nn.capture.isolation import time_limit


def test_a_time_limit_that_is_swallowed_comes_again():
    reached = []
    with time_limit(0.05):
        with contextlib.suppress(BaseException):
            while True:
                time.sleep(0.01)
        for _ in range(1000):
            time.sleep(0.01)
        reached.append("the end")
    assert not reached
