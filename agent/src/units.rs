//! Quantities, each with its unit in its type.

use minicbor::{Decode, Encode};

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Mul, Sub},
    time::{Duration, SystemTime},
};

use serde::{Serialize, Serializer};

/// An amount of memory. Arithmetic saturates: the kernel's counters are read at
/// different moments, so a difference can come out negative.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Encode, Decode,
)]
#[cbor(transparent)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn kib(kib: u64) -> Self {
        Self(kib.saturating_mul(1024))
    }

    pub const fn mib(mib: u64) -> Self {
        Self::kib(mib.saturating_mul(1024))
    }

    pub fn abs_diff(self, other: Self) -> Self {
        Self(self.0.abs_diff(other.0))
    }

    /// This amount as a fraction of `whole`.
    pub fn share_of(self, whole: Self) -> f64 {
        self.0 as f64 / whole.0.max(1) as f64
    }

    pub fn per(self, time: Duration) -> ByteRate {
        ByteRate(self.0 as f64 / time.as_secs_f64())
    }
}

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<f64> for Bytes {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self((self.0 as f64 * factor) as u64)
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = usize::from(*self >= Self::mib(1024) || *self < Self::mib(10));
        write!(f, "{:.decimals$}", bytesize::ByteSize(self.0).display().iec())
    }
}

/// A number of threads. Subtraction saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Threads(pub u64);

impl Sub for Threads {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Bytes a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct ByteRate(pub f64);

impl fmt::Display for ByteRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, unit) = [(1.0, "s"), (60.0, "min")]
            .into_iter()
            .find(|(seconds, _)| Bytes((self.0 * seconds) as u64) >= Bytes::mib(1))
            .unwrap_or((3600.0, "h"));
        write!(f, "{}/{unit}", Bytes((self.0 * seconds) as u64))
    }
}

/// Milliseconds since boot on the monotonic clock. All rates and durations come
/// from it, so a step of the wall clock changes none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct Uptime(pub u64);

impl Uptime {
    pub const fn from_secs(seconds: u64) -> Self {
        Self(seconds * 1000)
    }

    pub const fn as_secs(self) -> u64 {
        self.0 / 1000
    }

    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl From<Duration> for Uptime {
    fn from(since_boot: Duration) -> Self {
        Self(since_boot.as_millis() as u64)
    }
}

/// Seconds since 1970. It is only ever shown, never computed with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[cbor(transparent)]
pub struct WallTime(pub u64);

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs()))
    }
}

impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const END_OF_YEAR_9999: u64 = 253_402_300_799;
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(self.0.min(END_OF_YEAR_9999));
        humantime::format_rfc3339_seconds(time).fmt(f)
    }
}

impl Serialize for WallTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A duration in the one unit that suits it, as precise as a forecast deserves.
pub struct Roughly(pub Duration);

impl fmt::Display for Roughly {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs_f64();
        let (length, unit) = [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")]
            .into_iter()
            .find(|(length, _)| seconds >= 2.0 * length)
            .unwrap_or((1.0, "s"));
        write!(f, "{:.0} {unit}", seconds / length)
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
    fn quantities_read_well_at_every_scale() {
        assert_eq!(Bytes::mib(340).to_string(), "340 MiB");
        assert_eq!(Bytes::mib(5632).to_string(), "5.5 GiB");
        assert_eq!(Bytes::mib(5).per(Duration::from_secs(1)).to_string(), "5.0 MiB/s");
        assert_eq!(Bytes::mib(20).per(Duration::from_secs(3600)).to_string(), "20 MiB/h");
        assert_eq!(Roughly(Duration::from_secs(90)).to_string(), "90 s");
        assert_eq!(Roughly(Duration::from_secs(410)).to_string(), "7 min");
        assert_eq!(WallTime(86_400).to_string(), "1970-01-02T00:00:00Z");
    }
}
