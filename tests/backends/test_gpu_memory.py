"""Pinned and unified memory, in the driver that `cuda` and `hip` share."""

import ctypes

import numpy as np
import pytest

from kernelbook.backends.cudalike._driver import StreamDriver
from tests.backends.test_contract import COUNT, Digits, noise, read
from tests.conftest import BACKENDS

pytestmark = pytest.mark.parametrize(
    "backend", [name for name in BACKENDS if name in ("cuda", "hip")], indirect=True
)
KINDS = "allocate_pinned", "allocate_unified"


@pytest.fixture
def driver(backend):
    with backend._connection.held() as driver:
        yield driver


def on_the_host(memory):
    return np.ctypeslib.as_array(
        (ctypes.c_int32 * (memory.nbytes // 4)).from_address(memory.handle)
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nbytes", [0, 3, 100_003])
def test_it_is_cleared_and_copied_like_any_other(driver, kind, nbytes):
    memory, plain = getattr(driver, kind)(nbytes, zeroed=True), driver.allocate(nbytes)
    assert not read(driver, memory).any()
    driver.upload(memory, noise(nbytes))
    driver.copy(plain, memory, memory.nbytes)
    np.testing.assert_array_equal(read(driver, plain), noise(nbytes))
    driver.upload(plain, noise(nbytes, seed=1))
    driver.copy(memory, plain, plain.nbytes)
    np.testing.assert_array_equal(read(driver, memory), noise(nbytes, seed=1))


@pytest.mark.parametrize("kind", KINDS)
def test_the_host_and_a_kernel_share_it(driver, kind):
    digits = Digits(driver)
    memory = digits.numbers = getattr(driver, kind)(4 * COUNT)
    on_the_host(memory)[:] = np.arange(COUNT)
    digits.append(7)
    driver.finish()
    np.testing.assert_array_equal(on_the_host(memory), 10 * np.arange(COUNT) + 7)


@pytest.mark.parametrize("kind", [*KINDS, "without a pool"])
def test_freeing_waits_for_the_launches_that_use_it(driver, kind):
    allocate = getattr(driver, kind, lambda nbytes: StreamDriver._reserve(driver, nbytes))
    digits, copy = Digits(driver), driver.allocate(4 * COUNT)
    memory = digits.numbers = allocate(4 * COUNT)
    driver.upload(memory, np.zeros(4 * COUNT, np.uint8))
    digits.append(7)
    driver.copy(copy, memory, memory.nbytes)
    memory.release()
    assert driver._clean_ups
    assert read(driver, copy, np.int32).tolist() == [7] * COUNT
    assert not driver._clean_ups
