//! What the agent needs of the operating system to keep running on a node that stalls.

pub mod clock;
#[expect(unsafe_code, reason = "tunes the C library")]
pub mod locked_memory;
pub mod privileges;
pub mod remote;
pub mod threads;
