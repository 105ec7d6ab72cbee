"""The one check of the built-in reductions, which a trusted module could not make."""


def require_room(fits):
    assert fits, "a total does not fit 32 bits; convert the array with `.astype(i64)`, or to f32"
