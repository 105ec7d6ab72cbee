"""The ufuncs that the kernel language lacks. Their operands are of one type."""

from kernelbook.lang import copysign, exp, exp2, isinf, isnan, log1p, trunc

_LOG2_E = 1.4426950408889634


def logaddexp(a, b):
    if isnan(a) or isnan(b):
        return a + b
    high = max(a, b)
    return high if isinf(high) else high + log1p(exp(-abs(a - b)))


def logaddexp2(a, b):
    if isnan(a) or isnan(b):
        return a + b
    high = max(a, b)
    return high if isinf(high) else high + _LOG2_E * log1p(exp2(-abs(a - b)))


def heaviside(x, at_zero):
    if isnan(x):
        return x
    return at_zero if x == 0 else 1 if x > 0 else 0


def modf(x):
    whole = trunc(x)
    return copysign(0 if isinf(x) else x - whole, x), whole


def gcd(a, b):
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a, b):
    divisor = gcd(a, b)
    return 0 if divisor == 0 else abs(a // divisor * b)


def truncated_remainder(a, b):
    rest = a % b
    return rest - b if rest != 0 and (a < 0) != (b < 0) else rest


def quotient(a, b):
    return a // b


def remainder(a, b):
    return a % b


def quotient_and_remainder(a, b):
    return a // b, a % b


def power(a, b):
    return a**b
