//! The agent's ledger beside `kubectl describe node`.

use anyhow::{Context, Result, ensure};
use foreshock_lab::scrape::Metrics;

use crate::{control_plane::ControlPlane, node};

/// Its pods have the label `mix`. Their image does not exist, so they only take their place.
pub const MIX: &str = include_str!("../node/mix.yaml");

/// One more for the mix. `kubectl describe` 1.34 leaves out pod-level resources.
pub const POD_LEVEL: &str = include_str!("../node/pod-level.yaml");

/// Returns kubectl's table, if every figure in it is the agent's.
pub fn compare(plane: &ControlPlane, metrics: &Metrics) -> Result<String> {
    let described = plane.kubectl(&["describe", "node", node::NAME])?;
    let after = |heading| described.split_once(heading).map(|(_, rest)| rest).context(heading);
    let (allocatable, allocated) = (after("\nAllocatable:")?, after("\nAllocated resources:")?);
    let check = |name: &str, label: (&str, &str), text: &str| {
        let own = metrics.sum(&format!("kubernetes_{name}"), &[label]);
        let expected = amount(text)?;
        let is_equal = own.is_some_and(|own| (own - expected).abs() <= expected * 1e-15);
        ensure!(is_equal, "{name}{label:?} is {own:?}, and kubectl says {text}");
        Ok(())
    };
    for resource in ["cpu", "memory", "ephemeral-storage"] {
        let label = ("resource", resource);
        check("allocatable", label, word(allocatable, resource, 1)?)?;
        check("requests", label, word(allocated, resource, 1)?)?;
        check("limits", label, word(allocated, resource, 3)?)?;
    }
    check("allocatable", ("resource", "pods"), word(allocatable, "pods", 1)?)?;
    let pods = word(&described, "Non-terminated", 2)?.trim_start_matches('(');
    check("pods", ("seen_by", "api"), pods)?;
    Ok(format!("{pods} pods{}", allocated.split("Events:").next().unwrap_or_default()))
}

/// A word of the first line that starts with `first`.
fn word<'a>(text: &'a str, first: &str, index: usize) -> Result<&'a str> {
    let line = text.lines().find(|line| line.trim_start().starts_with(first));
    line.and_then(|line| line.split_whitespace().nth(index)).with_context(|| format!("no {first}"))
}

/// As kubectl prints a sum: a whole number and a suffix.
fn amount(text: &str) -> Result<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let number: f64 = digits.parse()?;
    let power =
        |suffix: &str| "KMGTPE".find(&suffix.to_uppercase()[..1]).map_or(0, |at| at as i32 + 1);
    Ok(match &text[digits.len()..] {
        "" => number,
        "m" => number / 1000.0,
        binary if binary.ends_with('i') => number * 1024f64.powi(power(binary)),
        decimal => number * 1000f64.powi(power(decimal)),
    })
}
