//! The ways in which memory runs out.

mod advice;
pub mod exhaustion;
mod forecast;
pub mod limit;
mod pool;
mod taker;
pub mod thrash;

pub use pool::Pool;
