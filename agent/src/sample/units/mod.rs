//! Quantities, each with its unit in its type.

mod amounts;
mod times;

pub use amounts::{Amount, ByteRate, Bytes, PerSecond, Quantity, Threads, two_decimals};
pub use times::{Roughly, Uptime, WallTime};
