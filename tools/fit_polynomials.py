"""Usage: python tools/fit_polynomials.py > xla/codegen/math_coefficients.h

Fits the polynomials of the inline math functions, and prints their header. Needs mpmath.
"""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpmath import mp
from numpy.typing import NDArray

Real = Any
GRID_POINTS = 400
REWEIGHTINGS = 60
DIGITS_OF_TWO_OVER_PI = 25  # Enough to reduce the largest f64.


@dataclass(frozen=True)
class Fit:
    """Minimises the largest |weight(x) * (P(x) - function(x))| over [low, high]."""

    name: str
    meaning: str
    function: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: float
    high: tuple[float, float]  # For f32 and for f64, like `terms`.
    terms: tuple[int, int]


def _minimax(basis: NDArray[np.float64], target: NDArray[np.float64]) -> NDArray[np.float64]:
    """Lawson's algorithm: least squares, with ever more weight where the error is largest."""
    weights = np.ones_like(target)
    for _ in range(REWEIGHTINGS):
        solution = np.linalg.lstsq(basis * np.sqrt(weights)[:, None], target * np.sqrt(weights))[0]
        weights *= np.abs(basis @ solution - target)
        weights /= weights.max()
    return np.asarray(solution, dtype=np.float64)


def _without(vector: list[Real], direction: list[Real], amount: Real) -> list[Real]:
    return [v - amount * d for v, d in zip(vector, direction, strict=True)]


def _solve(fit: Fit, high: float, terms: int, bits: int) -> tuple[list[Real], Real]:
    """Coefficients of `bits` bits, each chosen after those before it were rounded, and the error."""
    xs = [fit.low + (high - fit.low) * mp.sinpi((i + 0.5) / GRID_POINTS / 2) ** 2 for i in range(GRID_POINTS)]
    weights = [fit.weight(x) for x in xs]
    residual = [w * fit.function(x) for x, w in zip(xs, weights, strict=True)]
    powers = [[w * x**k for x, w in zip(xs, weights, strict=True)] for k in range(terms)]

    # An orthonormal basis lets the search run in doubles. Built from the highest power down, its last vector alone
    # decides the lowest coefficient.
    basis: list[list[Real]] = []
    for vector in reversed(powers):
        for direction in basis:
            vector = _without(vector, direction, mp.fdot(vector, direction))
        length = mp.norm(vector)
        basis.append([v / length for v in vector])

    coefficients = []
    for power in powers:
        rest = residual
        for direction in basis:
            rest = _without(rest, direction, mp.fdot(rest, direction))
        correction = _minimax(np.array(basis, dtype=np.float64).T, np.array(rest, dtype=np.float64))[-1]
        last = basis.pop()
        exact = (mp.fdot(residual, last) + correction) / mp.fdot(power, last)
        with mp.workprec(bits):
            coefficients.append(+exact)
        residual = _without(residual, power, coefficients[-1])
    return coefficients, max(map(abs, residual))


def _atanh_ratio(z: Real) -> Real:
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def _fits() -> list[Fit]:
    half_ln2 = 0.3467
    largest_s2 = 0.02944  # ((sqrt(2) - 1) / (sqrt(2) + 1))^2
    # The quadrant of a large angle is found inexactly, which leaves a little more than pi/4.
    quadrant2 = (0.82**2, 0.786**2)
    return [
        Fit(
            "Exp",
            "exp(r) = 1 + r P(r), for |r| <= ln(2)/2",
            lambda r: mp.expm1(r) / r,
            lambda r: r / mp.exp(r),
            -half_ln2,
            (half_ln2, half_ln2),
            (5, 11),
        ),
        Fit(
            "Exp2",
            "2^r = 1 + r P(r), for |r| <= 1/2",
            lambda r: mp.expm1(r * mp.ln2) / r,
            lambda r: r / 2**r,
            -0.5,
            (0.5, 0.5),
            (6, 11),
        ),
        Fit(
            "Expm1",
            "exp(r) - 1 = r + r^2 P(r), for |r| <= ln(2)/2",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / mp.expm1(r),
            -half_ln2,
            (half_ln2, half_ln2),
            (5, 11),
        ),
        Fit(
            "Coth",
            "r coth(r) = 1 + z P(z), for z = r^2 and |r| <= ln(2)/4",
            lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            0,
            (half_ln2**2 / 4, half_ln2**2 / 4),
            (2, 5),
        ),
        Fit(
            "Erf",
            "-log(erfc(x)) = x + x P(x), for x from 0 to where erf(x) rounds to 1",
            lambda x: -mp.log(mp.erfc(x)) / x - 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
            0,
            (4, 6),
            (8, 23),
        ),
        Fit(
            "Log",
            "log((1 + s) / (1 - s)) = 2s + s z P(z), for z = s^2 and |s| <= 3 - sqrt(8)",
            lambda z: (_atanh_ratio(z) - 2) / z,
            lambda z: z / 2,
            0,
            (largest_s2, largest_s2),
            (3, 7),
        ),
        Fit(
            "WideLog",
            "The same logarithm = 2s + 2s^3/3 + s z^2 P(z), with ten more bits",
            lambda z: (_atanh_ratio(z) - 2 - 2 * z / 3) / z**2,
            lambda z: z**2 / 2,
            0,
            (largest_s2, largest_s2),
            (3, 7),
        ),
        Fit(
            "Sin",
            "sin(r) = r + r z P(z), for z = r^2 and |r| up to about pi/4",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.sinc(mp.sqrt(z)),
            0,
            quadrant2,
            (3, 6),
        ),
        Fit(
            "Cos",
            "cos(r) = 1 + z P(z), likewise",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            0,
            quadrant2,
            (4, 7),
        ),
        Fit(
            "Cot",
            "r cot(r) = 1 + z P(z), likewise",
            lambda z: (mp.sqrt(z) * mp.cot(mp.sqrt(z)) - 1) / z,
            lambda z: mp.sqrt(z) * mp.tan(mp.sqrt(z)),
            0,
            quadrant2,
            (4, 9),
        ),
        Fit(
            "Asin",
            "asin(r) = r + r z P(z), for z = r^2 and |r| <= 1/2",
            lambda z: (mp.asin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            0,
            (0.25, 0.25),
            (5, 12),
        ),
        Fit(
            "Atan",
            "atan(r) = r + r z P(z), for z = r^2 and |r| <= 1",
            lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z * mp.sqrt(z) / mp.atan(mp.sqrt(z)),
            0,
            (1, 1),
            (8, 19),
        ),
        Fit(
            "Sinh",
            "sinh(r) = r + r z P(z), for z = r^2 and |r| <= ln(2)/2",
            lambda z: (mp.sinh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            0,
            (half_ln2**2, half_ln2**2),
            (2, 5),
        ),
        Fit(
            "Cosh",
            "cosh(r) = 1 + z P(z), likewise",
            lambda z: (mp.cosh(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            0,
            (half_ln2**2, half_ln2**2),
            (3, 5),
        ),
    ]


def _print_numbers(numbers: list[Real]) -> None:
    text = ", ".join(repr(float(number)) for number in numbers) + "};"
    print(textwrap.fill(text, 120, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False))


def main() -> None:
    mp.dps = 50
    print("// Written by tools/fit_polynomials.py. The constant term comes first; errors are relative to the result.")
    print("#pragma once\n\nnamespace xla::math {\n// clang-format off")
    for fit in _fits():
        print(f"\n// {fit.meaning}.")
        for suffix, bits, high, terms in zip(("F32", "F64"), (24, 53), fit.high, fit.terms, strict=True):
            coefficients, error = _solve(fit, high, terms, bits)
            print(f"inline constexpr double k{fit.name}{suffix}[] = {{  // Within 2^{float(mp.log(error, 2)):.1f}.")
            _print_numbers(coefficients)
    print("\n// The digits of 2/pi in base 2^48.\ninline constexpr double kTwoOverPiDigits[] = {")
    with mp.workprec(48 * (DIGITS_OF_TWO_OVER_PI + 2)):
        _print_numbers([int(mp.ldexp(2 / mp.pi, 48 * (i + 1))) % 2**48 for i in range(DIGITS_OF_TWO_OVER_PI)])
    print("\n// clang-format on\n}  // namespace xla::math")


if __name__ == "__main__":
    main()
