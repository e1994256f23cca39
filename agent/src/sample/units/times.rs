//! Points in time on the two clocks, and durations as people read them.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use minicbor::{Decode, Encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

impl WallTime {
    /// `2026-03-01`
    pub fn date(self) -> String {
        self.to_string()[..10].to_owned()
    }

    /// `03:12:00`, in UTC.
    pub fn clock(self) -> String {
        self.to_string()[11..19].to_owned()
    }

    pub fn readable(self) -> String {
        format!("{} {} UTC", self.date(), self.clock())
    }
}

/// Takes what the views print, and also a time without its seconds, or a date alone.
impl FromStr for WallTime {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_uppercase();
        let text = text.trim_end_matches("UTC").trim_end_matches('Z').trim_end();
        let mut times = ["", ":00", " 00:00:00"].into_iter().map(|rest| format!("{text}{rest}"));
        let time = times.find_map(|time| humantime::parse_rfc3339_weak(&time).ok());
        time.map(Self::from)
            .ok_or_else(|| "expected a time in UTC, such as \"2026-03-01 03:00\"".to_owned())
    }
}

impl<'de> Deserialize<'de> for WallTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_time_reads_back_however_it_was_printed(minutes in 0..70_000_000u64, noise in "[-0-9:T é]{0,24}") {
            let time = WallTime(minutes * 60);
            for text in [time.to_string(), time.readable(), time.readable()[..16].to_owned()] {
                prop_assert_eq!(text.to_lowercase().parse(), Ok(time));
            }
            prop_assert_eq!(time.date().parse(), Ok(WallTime(minutes / 1440 * 86_400)));
            prop_assert!((noise + "?").parse::<WallTime>().is_err());
        }
    }

    #[test]
    fn times_read_well_at_every_scale() {
        assert_eq!(Roughly(Duration::from_secs(90)).to_string(), "90 s");
        assert_eq!(Roughly(Duration::from_secs(410)).to_string(), "7 min");
        assert_eq!(WallTime(86_400).to_string(), "1970-01-02T00:00:00Z");
    }
}
