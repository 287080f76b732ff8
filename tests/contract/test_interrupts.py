"""Holding Ctrl-C back."""

import signal

import pytest

from contract import uninterrupted


@pytest.fixture(autouse=True)
def keep_the_handler():
    handler = signal.getsignal(signal.SIGINT)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize("usual", [signal.default_int_handler, signal.SIG_IGN, signal.SIG_DFL])
def test_a_handler_that_a_library_sets_is_undone(usual):
    signal.signal(signal.SIGINT, usual)
    with uninterrupted():
        signal.signal(signal.SIGINT, lambda *_: None)
    assert signal.getsignal(signal.SIGINT) is usual


def test_ctrl_c_takes_effect_when_the_block_ends():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        reached.append("the end")
    assert reached == ["the end"]
