//! Numbers: doubles that every JSON reader holds exactly, and integers of 64 bits.

use std::cmp::Ordering;

/// The largest magnitude that every JSON reader holds exactly: 2^53 - 1.
pub const MAX_NUMBER: f64 = 9_007_199_254_740_991.0;

/// An integer from -2^63 to 2^64 - 1, or any finite number within ±(2^53 - 1). Negative zero is zero.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Number {
    nearest: f64,
    /// What an integer has beyond the nearest double.
    rest: i16,
}

impl Number {
    /// `value`, if it is within ±(2^53 - 1). A larger double may be another integer, rounded.
    pub fn new(value: f64) -> Option<Number> {
        (value.abs() <= MAX_NUMBER).then_some(Number { nearest: value + 0.0, rest: 0 })
    }

    /// The number as a double, which is the nearest one for an integer beyond ±(2^53 - 1).
    pub fn get(self) -> f64 {
        self.nearest
    }

    /// The number as an integer, if it has no fraction and an `i64` holds it.
    #[inline]
    pub fn as_integer(self) -> Option<i64> {
        if self.is_wide() {
            return self.as_i128()?.try_into().ok();
        }
        let whole = self.nearest as i64;
        (whole as f64 == self.nearest).then_some(whole)
    }

    /// The number as an integer, if it has no fraction.
    #[doc(hidden)]
    pub fn as_i128(self) -> Option<i128> {
        (self.nearest.fract() == 0.0).then(|| self.nearest as i128 + i128::from(self.rest))
    }

    /// `whole`, if an `i64` or a `u64` holds it.
    #[doc(hidden)]
    pub fn from_i128(whole: i128) -> Option<Number> {
        let signed = || i64::try_from(whole).ok().map(Number::from_i64);
        u64::try_from(whole).ok().map(Number::from_u64).or_else(signed)
    }

    /// Whether it is beyond ±(2^53 - 1), where format 1 and other JSON readers cannot follow.
    #[doc(hidden)]
    #[inline]
    pub fn is_wide(self) -> bool {
        self.nearest.abs() > MAX_NUMBER
    }

    /// The number that is `step` larger, if there is one.
    #[doc(hidden)]
    pub fn plus(self, step: i32) -> Option<Number> {
        match self.as_i128() {
            Some(whole) => Number::from_i128(whole + i128::from(step)),
            None => Number::new(self.nearest + f64::from(step)),
        }
    }

    #[inline]
    pub(super) fn from_i64(whole: i64) -> Number {
        Number::near(whole as f64, whole.into())
    }

    #[inline]
    pub(super) fn from_u64(whole: u64) -> Number {
        Number::near(whole as f64, whole.into())
    }

    #[inline]
    fn near(nearest: f64, whole: i128) -> Number {
        let number = Number { nearest, rest: 0 };
        if !number.is_wide() {
            return number;
        }
        // Doubles below 2^64 are at most 2048 apart, so the rest fits.
        Number { nearest, rest: (whole - nearest as i128) as i16 }
    }
}

impl From<u32> for Number {
    fn from(number: u32) -> Number {
        Number { nearest: number.into(), rest: 0 }
    }
}

impl Eq for Number {}

/// Rounding keeps the order of integers, so the rest only parts those with one nearest double.
impl Ord for Number {
    #[inline]
    fn cmp(&self, other: &Number) -> Ordering {
        self.nearest.total_cmp(&other.nearest).then(self.rest.cmp(&other.rest))
    }
}

impl PartialOrd for Number {
    #[inline]
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl std::fmt::Debug for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Number({self})")
    }
}
