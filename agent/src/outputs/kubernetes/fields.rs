//! The fields that the node condition and Events have in common.

use crate::{snapshot::Warning, wording::kubernetes};

/// `memory_thrash` as `MemoryThrash`.
pub fn reason(warning: &Warning) -> String {
    warning.kind.name().split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect()
}

pub fn message(warning: &Warning) -> String {
    let spec = warning.culprit_spec.as_deref().map(|it| format!(" {}", kubernetes::spec(it).raw()));
    let (summary, advice) = (warning.summary.raw(), warning.advice.raw());
    format!("{}: {summary}{} {advice}", warning.severity, spec.unwrap_or_default())
}
