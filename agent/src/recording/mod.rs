//! The flight recorder and its file format, which `docs/recording.md` describes.
//!
//! ```text
//! encoder -> queue -> recorder -> store -> files -> frames -> reader
//! ```

mod block;
mod changes;
mod checkpoint;
mod encoder;
mod frame;
mod history;
mod queue;
mod reader;
mod recorder;
mod store;
#[cfg(test)]
mod tests;
mod warnings;

pub use checkpoint::Checkpoint;
pub use encoder::Encoder;
pub use reader::{Break, Item, Reader};
pub use recorder::Recorder;
pub use store::EXTENSION;
