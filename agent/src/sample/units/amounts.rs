//! Amounts of the resources that can run out, and their rates.

use std::{
    fmt,
    iter::Sum,
    marker::PhantomData,
    ops::{Add, AddAssign, Mul, Sub},
};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Serialize};

/// An amount of one resource. Arithmetic saturates: the kernel's counters are read at different
/// moments, so a difference can come out negative.
pub trait Amount:
    Copy
    + Default
    + Ord
    + Add<Output = Self>
    + AddAssign
    + Sub<Output = Self>
    + Mul<f64, Output = Self>
    + Sum
    + Into<Quantity>
{
    /// The history stores multiples of this many base units, in 32 bits.
    const RESOLUTION: u64;
    /// A workload at rest moves by less than this.
    const NOISE: Self;

    fn new(base_units: u64) -> Self;
    fn base_units(self) -> u64;

    fn as_f64(self) -> f64 {
        self.base_units() as f64
    }

    /// This amount as a fraction of `whole`.
    fn share_of(self, whole: Self) -> f64 {
        self.as_f64() / whole.as_f64().max(1.0)
    }
}

macro_rules! amount {
    ($(#[$doc:meta])* $name:ident, resolution: $resolution:expr, noise: $noise:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(pub u64);

        impl $name {
            pub const ZERO: Self = Self(0);

            pub fn abs_diff(self, other: Self) -> Self {
                Self(self.0.abs_diff(other.0))
            }

            /// As [`Amount::share_of`], for callers that do not import the trait.
            pub fn share_of(self, whole: Self) -> f64 {
                Amount::share_of(self, whole)
            }
        }

        impl Amount for $name {
            const RESOLUTION: u64 = $resolution;
            const NOISE: Self = $noise;

            fn new(base_units: u64) -> Self {
                Self(base_units)
            }

            fn base_units(self) -> u64 {
                self.0
            }
        }

        impl From<$name> for Quantity {
            fn from(amount: $name) -> Self {
                Self::$name(amount)
            }
        }

        impl Add for $name {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0.saturating_add(other.0))
            }
        }

        impl AddAssign for $name {
            fn add_assign(&mut self, other: Self) {
                *self = *self + other;
            }
        }

        impl Sub for $name {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0.saturating_sub(other.0))
            }
        }

        impl Mul<f64> for $name {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self((self.0 as f64 * factor) as u64)
            }
        }

        impl Sum for $name {
            fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
                amounts.fold(Self::ZERO, Add::add)
            }
        }
    };
}

amount! {
    /// An amount of memory or of data. The noise is a guess at what allocators and the kernel's
    /// per-CPU charge caches take and give back.
    Bytes, resolution: 64 << 10, noise: Self::mib(4)
}

amount! {
    /// A number of threads, each of which holds a PID. The noise is a guess.
    Threads, resolution: 1, noise: Self(8)
}

impl Bytes {
    pub const fn kib(kib: u64) -> Self {
        Self(kib.saturating_mul(1024))
    }

    pub const fn mib(mib: u64) -> Self {
        Self::kib(mib.saturating_mul(1024))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals =
            usize::from(*self >= Self::mib(1024) || (Self::mib(1)..Self::mib(10)).contains(self));
        write!(f, "{:.decimals$}", bytesize::ByteSize(self.0).display().iec())
    }
}

impl fmt::Display for Threads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} thread{}", self.0, if self.0 == 1 { "" } else { "s" })
    }
}

/// An amount of any resource, for facts that read the same whatever runs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Quantity {
    #[strum(transparent)]
    Bytes(Bytes),
    #[strum(transparent)]
    Threads(Threads),
}

impl Quantity {
    pub fn base_units(self) -> u64 {
        match self {
            Self::Bytes(amount) => amount.base_units(),
            Self::Threads(amount) => amount.base_units(),
        }
    }
}

/// How fast an amount changes, in its base units a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct PerSecond<A>(pub f64, PhantomData<A>);

pub type ByteRate = PerSecond<Bytes>;

impl<A: Amount> PerSecond<A> {
    pub const fn new(base_units: f64) -> Self {
        Self(base_units, PhantomData)
    }

    /// The amount in the shortest of a second, a minute and an hour in which it is worth
    /// reading, and that unit's symbol.
    pub fn readable(self) -> (A, &'static str) {
        let over = |seconds: f64| A::new((self.0 * seconds) as u64);
        [(over(1.0), "s"), (over(60.0), "min")]
            .into_iter()
            .find(|(amount, _)| *amount >= A::NOISE * 0.25)
            .unwrap_or((over(3600.0), "h"))
    }
}

impl<A: Amount> fmt::Display for PerSecond<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, unit) = self.readable();
        write!(f, "{}/{unit}", amount.into())
    }
}

/// Rounds a share for people and for JSON.
pub fn two_decimals(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_read_well_at_every_scale() {
        assert_eq!(Bytes::mib(340).to_string(), "340 MiB");
        assert_eq!(Bytes::mib(5632).to_string(), "5.5 GiB");
        assert_eq!(ByteRate::new(Bytes::mib(5).as_f64()).to_string(), "5.0 MiB/s");
        assert_eq!(ByteRate::new(Bytes::mib(20).as_f64() / 3600.0).to_string(), "20 MiB/h");
        assert_eq!(PerSecond::<Threads>::new(0.5).to_string(), "30 threads/min");
    }
}
