//! The few words at the top of a view. They need only what `/status` says of a warning, so that
//! a client can make them.

use std::time::Duration;

use crate::{kinds::Kind, sample::units::Roughly};

pub fn headline(kind: Kind, time_to_stall: Option<Duration>, has_stopped: bool) -> String {
    let row = kind.row();
    match (row.forecast, time_to_stall) {
        _ if has_stopped => row.past_title.to_owned(),
        (Some((_, runs_out)), Some(time)) if !time.is_zero() => {
            format!("{runs_out} in about {}", Roughly(time))
        }
        (Some((_, runs_out)), None) => format!("{runs_out} at ordinary peaks"),
        _ => row.title.to_owned(),
    }
}

pub fn time_left(time_to_stall: Option<Duration>, has_stopped: bool) -> String {
    match time_to_stall {
        Some(Duration::ZERO) => "None: the stall has begun.".to_owned(),
        Some(time) => format!("About {} until the stall.", Roughly(time)),
        None if has_stopped => {
            "The trouble has stopped. The warning clears if it stays so.".to_owned()
        }
        None => "No countdown: it lasts until the cause is gone.".to_owned(),
    }
}
