//! The ways in which memory runs out.

mod advice;
pub mod exhaustion;
mod forecast;
mod pool;
pub mod thrash;

pub use pool::Pool;
