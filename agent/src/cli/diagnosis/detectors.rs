//! Grades each detector by the state of the sources that it reads.

use strum::VariantArray;

use super::{
    check::{Check, Grade},
    observations::Observations,
};
use crate::{kinds::Kind, sample::Source};

pub(super) fn check(observations: &Observations, sources: &[Check]) -> Vec<Check> {
    let is_missing = |source: &Source| {
        sources.iter().any(|it| it.name == source.name() && it.state == Grade::Missing)
    };
    let has_task_limit = observations.sample.tasks.is_some_and(|tasks| tasks.limit.is_some());
    let grade = |&kind: &Kind| {
        let row = kind.row();
        let unmet = row.needs.iter().filter(|group| group.iter().all(is_missing));
        let unmet: Vec<_> = unmet.map(|group| names(group, " or ")).collect();
        let (absent, losses): (Vec<_>, Vec<_>) =
            row.uses.iter().copied().filter(|(source, _)| is_missing(source)).unzip();
        let (state, cause, wanted) = if !unmet.is_empty() {
            let wanted = unmet.join(", ");
            (Grade::Missing, format!("blind without {wanted}"), Some(wanted))
        } else if kind == Kind::PidExhaustion && !has_task_limit {
            (Grade::Missing, "blind without pid_max".to_owned(), Some(Source::Tasks.to_string()))
        } else if !absent.is_empty() {
            (Grade::Reduced, losses.join("; "), Some(names(&absent, ", ")))
        } else {
            (Grade::Working, row.sees.to_owned(), None)
        };
        let fix = wanted.map(|wanted| format!("see {wanted} under the sources"));
        Check { name: kind.name(), state, cause, fix }
    };
    Kind::VARIANTS.iter().map(grade).collect()
}

fn names(sources: &[Source], separator: &str) -> String {
    sources.iter().map(|source| source.name()).collect::<Vec<_>>().join(separator)
}
