//! The entries of `doctor`'s report.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grade {
    Working,
    Reduced,
    Missing,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub state: Grade,
    /// What is lost and why. For what works, what it gives.
    pub cause: String,
    pub fix: Option<String>,
}

#[derive(Serialize)]
pub struct Risk {
    pub name: &'static str,
    pub cause: String,
    pub fix: String,
}
