//! The lab: boots QEMU guests, drives them towards a freeze, and judges the agent
//! from outside. The `guest` binary is what runs inside. The other tests and the
//! bench take their helpers from here too.

pub mod catalogue;
pub mod drills;
pub mod judge;
pub mod machine;
pub mod peers;
pub mod plan;
pub mod ports;
pub mod process;
pub mod scenario;
pub mod scoreboard;
pub mod scrape;
pub mod tools;
pub mod truth;
pub mod wait;
pub mod watch;
