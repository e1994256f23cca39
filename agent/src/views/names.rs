//! The names of workloads, as they go on a screen.

use crate::{sample::Workload, wording::printable};

pub fn shown(workload: &Workload) -> String {
    printable(&workload.to_string())
}

/// A long path loses its folders. Any other name loses its middle, since both of its
/// ends tell it from others.
pub fn shorten(name: &str, width: usize) -> String {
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
}
