//! `foreshock top`.

mod details;
mod draw;
mod lines;
mod state;

pub use draw::Scene;
pub use state::{Request, Top};
