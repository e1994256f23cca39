//! A CSV file of memory use: a row for each workload and time, or a column for each workload.

mod file;
mod header;
mod rows;
mod sizes;
mod sorter;
mod table;
mod times;

pub use sizes::parse_size;
pub use table::{Choice, Table};
pub use times::{DateOrder, parse_time};
