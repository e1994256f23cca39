//! Kubernetes's quantities, such as `250m`, `1.5Gi` and `129e6`.

use std::{ops::Add, str::FromStr};

use serde::Deserialize;

use crate::sample::units::Bytes;

/// In thousandths, to which the API server rounds every resource up. It saturates, so
/// that one absurd pod does not hide the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Quantity(u128);

impl Quantity {
    pub const ZERO: Self = Self(0);

    pub fn value(self) -> f64 {
        (self.0 / 1000) as f64 + (self.0 % 1000) as f64 / 1000.0
    }

    pub fn bytes(self) -> Bytes {
        Bytes(self.0.div_ceil(1000).try_into().unwrap_or(u64::MAX))
    }
}

impl Add for Quantity {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl TryFrom<String> for Quantity {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Quantity {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        thousandths(text).map(Self).ok_or_else(|| format!("{text:?} is not a quantity"))
    }
}

fn thousandths(text: &str) -> Option<u128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = unsigned.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = &unsigned[..unsigned.len() - suffix.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || text.is_empty() {
        return None;
    }
    let fraction = fraction.trim_end_matches('0');
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let mantissa = digits.fold(0, |sum: u128, digit| sum.saturating_mul(10).saturating_add(digit));

    let (twos, tens) = powers(suffix)?;
    let scaled = mantissa.saturating_mul(1 << twos);
    let tens = i64::from(tens) + 3 - fraction.len() as i64;
    let scale = 10u128.saturating_pow(tens.unsigned_abs().min(99) as u32);
    let amount = if tens >= 0 { scaled.saturating_mul(scale) } else { scaled.div_ceil(scale) };
    // No resource can be negative, but `-0` is valid.
    (amount == 0 || !text.starts_with('-')).then_some(amount)
}

/// A suffix as a power of two and a power of ten.
fn powers(suffix: &str) -> Option<(u32, i32)> {
    let place = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
    if let Some(place) = place(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some((0, 3 * place as i32 - 9))
    } else if let Some(place) = place(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        Some((10 * place as u32 + 10, 0))
    } else {
        // The API server cuts a longer exponent to 32 bits in the same way.
        Some((0, suffix.strip_prefix(['e', 'E'])?.parse::<i64>().ok()? as i32))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_spelling_has_its_value() {
        for (text, expected) in [
            ("250m", 250),
            ("+.5", 500),
            ("2.", 2000),
            ("-0", 0),
            ("1n", 1),
            ("1500u", 2),
            ("1.5Ki", 1_536_000),
            ("12e-1", 1200),
            ("1E3", 1_000_000),
            ("1E", 10u128.pow(21)),
            ("7Ei", 7000 << 60),
            ("1e999999", u128::MAX),
        ] {
            assert_eq!(text.parse(), Ok(Quantity(expected)), "{text}");
        }
        for text in ["", "1K", "1 Mi", "1.2.3", "-1", "1e", "1mi"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn spellings_of_one_amount_agree(kib in 0..1u128 << 40) {
            let bytes = kib * 1024;
            let kilo = format!("{}.{:03}k", bytes / 1000, bytes % 1000);
            let mebi = format!("{}.{:010}Mi", kib / 1024, kib % 1024 * 9_765_625);
            for text in [format!("{kib}Ki"), format!("{bytes}000m"), format!("{bytes}0e-1"), kilo, mebi] {
                prop_assert_eq!(text.parse(), Ok(Quantity(bytes * 1000)), "{}", text);
            }
        }

        #[test]
        fn a_sign_and_leading_zeros_change_nothing(text in "[0-9]{1,45}[.0-9]{0,45}[eEKMimé+-]{0,2}[0-9]{0,12}") {
            prop_assert_eq!(thousandths(&format!("+00{text}")), thousandths(&text));
        }
    }
}
