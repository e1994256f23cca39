//! What people look at: one screen of text, `top`, and the page. Each shows a
//! [`Status`](crate::snapshot::Status), which is what `/status` says.

pub(crate) mod backtest;
mod facts;
mod names;
pub mod page;
mod table;
pub mod text;
pub mod top;
mod verdict;

#[cfg(test)]
mod scenes;

pub use verdict::{State, Verdict};
