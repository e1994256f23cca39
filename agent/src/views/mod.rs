//! What people look at. Every view shows a [`Status`], which is what `/status` says,
//! in the words of `verdict` and `facts`.

mod facts;
pub mod page;
mod status;
mod table;
pub mod text;
pub mod top;
mod verdict;

#[cfg(test)]
mod scenes;

pub use status::Status;
pub use verdict::{State, Verdict};

/// Keeps a name from moving the cursor, starting a line or reversing the text after it.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let steers = matches!(letter, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if letter.is_control() || steers {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// JSON may hold DEL and the C1 controls as they are, but a terminal obeys them.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len() + 1);
    for letter in json.chars() {
        match letter {
            '\u{7f}'..='\u{9f}' => safe += &format!("\\u{:04x}", u32::from(letter)),
            _ => safe.push(letter),
        }
    }
    safe
}

/// A long path loses its folders. Any other name loses its middle, since both of its
/// ends tell it from others.
fn shorten(name: &str, width: usize) -> String {
    let length = name.chars().count();
    if length <= width {
        return name.to_owned();
    }
    if let Some((_, last)) = name.strip_prefix('/').and_then(|path| path.rsplit_once('/')) {
        return shorten(last, width);
    }
    let head = width.saturating_sub(1) / 2;
    let tail = name.chars().skip(length - (width.saturating_sub(1) - head));
    name.chars().take(head).chain(['…']).chain(tail).collect()
}

/// `1 thread`, `2 threads`.
pub fn counted(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_bytes_become_one_line_that_fits(bytes: Vec<u8>, width in 1..40usize) {
            let shown = shorten(&printable(&String::from_utf8_lossy(&bytes)), width);
            prop_assert!(!shown.contains(char::is_control) && shown.chars().count() <= width);
        }
    }

    #[test]
    fn a_short_name_keeps_what_tells_it_from_others() {
        assert_eq!(shorten("/system.slice/kubelet.service", 20), "kubelet.service");
        assert_eq!(shorten("shop/checkout-7d9f-x2x4/app", 20), "shop/chec…f-x2x4/app");
    }

    #[test]
    fn a_name_cannot_turn_the_line_around() {
        assert_eq!(printable("é\u{202e}a\n\x1b"), "é\\u{202e}a\\n\\u{1b}");
    }
}
