//! Sizes as people and spreadsheets write them: `1610612736`, `1,610,612,736`, `1.6E+09`, `1,5 GiB`.

use anyhow::{Context, Result, bail, ensure};

use crate::sample::units::Bytes;

/// Marks between groups of digits that can mean nothing else.
const GROUP_MARKS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}', '_'];

/// Far above any node's memory. It keeps sums exact, and an absent limit is often written as 2^63.
pub const LARGEST: Bytes = Bytes(1 << 56);

/// `kB` and `k` are 1000 bytes, and `KiB` and `Ki` are 1024.
pub fn parse_size(text: &str) -> Result<Bytes> {
    size(text.trim(), false)
}

/// `may_have_decimal_comma` is for a file with semicolons, where `1.234` may be a whole number.
pub fn size(text: &str, may_have_decimal_comma: bool) -> Result<Bytes> {
    if let Ok(bytes) = text.parse() {
        return Ok(Bytes(bytes));
    }
    let wrong = || format!("{text:?} is not a size, such as 1073741824 or 1.5 GiB");
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = unit(&text[number.len()..]).with_context(wrong)?;
    // Bytes are whole, so there three digits after a lone mark are a group.
    let is_group = |mark| match (unit > 1.0, mark) {
        (false, _) => Ok(true),
        (true, '.') if !may_have_decimal_comma => Ok(false),
        (true, ',') if may_have_decimal_comma => Ok(false),
        _ => bail!("in {text:?}, the {mark:?} may mark thousands or decimals; give plain bytes"),
    };
    let value = decimal(number, is_group)?.with_context(wrong)?;
    ensure!(value >= 0.0, "the size {text:?} is negative");
    Ok(Bytes((value * unit).round() as u64))
}

fn unit(symbol: &str) -> Option<f64> {
    // To Kubernetes, `500m` is half a byte.
    let symbol = Some(symbol).filter(|symbol| *symbol != "m")?.to_ascii_lowercase();
    let prefix = ["bytes", "byte", "b"].iter().find_map(|it| symbol.strip_suffix(it));
    let prefix = prefix.unwrap_or(&symbol);
    let (letter, base) = prefix.strip_suffix('i').map_or((prefix, 1000f64), |it| (it, 1024.0));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|it| *it == letter)?;
    Some(base.powi(power as i32))
}

/// A number with either decimal mark, and any marks between thousands. `is_group` decides a lone
/// mark that could be both. `None` if it is no number.
pub fn decimal(text: &str, is_group: impl Fn(char) -> Result<bool>) -> Result<Option<f64>> {
    let text = text.trim();
    let (digits, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let point = match digits.rmatch_indices(['.', ',']).next() {
        Some((place, mark)) if digits.matches(mark).count() == 1 => {
            let (whole, fraction) = (&digits[..place], &digits[place + 1..]);
            let may_be_group = exponent.is_empty()
                && fraction.len() == 3
                && (1..=3).contains(&whole.len())
                && !whole.starts_with('0');
            let is_group = may_be_group && is_group(if mark == "." { '.' } else { ',' })?;
            (!is_group).then_some((whole, fraction))
        }
        _ => None,
    };
    let (whole, fraction) = point.unwrap_or((digits, ""));
    let groups: Vec<_> = whole.split(|it| GROUP_MARKS.contains(&it) || ".,".contains(it)).collect();
    // In India, all groups but the last have two digits.
    let is_grouped_well = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=4).contains(&first.len())
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => true,
    };
    let value = format!("{}.{fraction}{exponent}", groups.concat()).parse::<f64>().ok();
    Ok(value.filter(|value| is_grouped_well && value.is_finite()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_spelling_has_its_value_or_is_refused() {
        for (text, bytes) in [
            ("1.5 GiB", 3 << 29),
            ("1,5Gi", 3 << 29),
            ("1.500 GiB", 3 << 29),
            ("2 MB", 2_000_000),
            ("8g", 8_000_000_000),
            ("512 B", 512),
            ("1,234", 1234),
            ("1.234E+03", 1234),
            ("1234.000", 1234),
            ("1,23,45,678", 12_345_678),
        ] {
            assert_eq!(parse_size(text).unwrap(), Bytes(bytes), "{text}");
        }
        for text in ["", "-1", "1,234 MiB", "1.2.3", "12 34", "500m", "5%", "GiB", "inf", "1e999"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert!(size("1.234 MiB", true).is_err());
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_size_is_the_same_in_every_locale(
            bytes in (0..50u32).prop_flat_map(|bits| 0..=1u64 << bits),
            (group, point) in prop::sample::select(vec![(",", "."), (".", ","), ("\u{202f}", ","), ("'", "."), ("", ",")]),
        ) {
            let digits = bytes.to_string();
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap()).collect();
            let (grouped, scientific) = (groups.join(group), format!("{:E}", bytes as f64).replace('.', point));
            for text in [format!("{grouped}{point}00"), format!("{grouped} B"), grouped, scientific] {
                prop_assert_eq!(size(&text, point == ",").unwrap(), Bytes(bytes), "{}", text);
            }
        }

        #[test]
        fn a_stray_letter_is_never_skipped(text in "[0-9.,eé ]{0,8}[xé][0-9.,GiB ]{0,8}") {
            prop_assert!(parse_size(&text).is_err());
        }
    }
}
