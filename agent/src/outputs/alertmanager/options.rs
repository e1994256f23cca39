//! The flags of the push. clap would quote a value that it rejects, and a URL can
//! hold a password, so they are checked here.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{
    API_PATH,
    alerts::{OWN_LABELS, Pairs},
};
use crate::runtime::remote::{CredentialFiles, Url};

const URLS: &str = "FORESHOCK_ALERTMANAGER";
const LABELS: &str = "FORESHOCK_ALERT_LABEL";
const ANNOTATIONS: &str = "FORESHOCK_ALERT_ANNOTATION";

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// Push warnings to this Alertmanager; repeat it for each replica
    #[arg(long, env = URLS, hide_env_values = true, value_name = "URL")]
    alertmanager: Vec<String>,

    /// Check Alertmanager's certificate against this PEM file, not the system's CAs
    #[arg(long, env = "FORESHOCK_ALERTMANAGER_CA_FILE", value_name = "FILE")]
    alertmanager_ca_file: Option<PathBuf>,

    /// Send Alertmanager the bearer token in this file
    #[arg(long, env = "FORESHOCK_ALERTMANAGER_TOKEN_FILE", value_name = "FILE")]
    alertmanager_token_file: Option<PathBuf>,

    /// A label for pushed alerts; repeat it for each of Prometheus's external labels
    #[arg(long, env = LABELS, value_name = "KEY=VALUE")]
    alert_label: Vec<String>,

    /// An annotation for pushed alerts, such as runbook_url; repeatable
    #[arg(long, env = ANNOTATIONS, value_name = "KEY=VALUE")]
    alert_annotation: Vec<String>,
}

impl Options {
    pub(super) fn urls(&self) -> Result<Vec<Url>> {
        let urls = (1..).zip(items(&self.alertmanager, URLS)).map(|(number, text)| {
            Url::parse(text, API_PATH).with_context(|| {
                format!("--alertmanager number {number} is not like http://alertmanager:9093")
            })
        });
        urls.collect()
    }

    pub(super) fn files(&self) -> CredentialFiles {
        CredentialFiles {
            ca: self.alertmanager_ca_file.clone(),
            token: self.alertmanager_token_file.clone(),
        }
    }

    pub(super) fn labels(&self) -> Result<Pairs> {
        items(&self.alert_label, LABELS).map(label).collect()
    }

    pub(super) fn annotations(&self) -> Result<Pairs> {
        let pairs = items(&self.alert_annotation, ANNOTATIONS);
        pairs.map(|text| pair("--alert-annotation", text)).collect()
    }
}

/// A flag is one item, commas and all. Its variable is a list.
fn items<'a>(values: &'a [String], variable: &str) -> impl Iterator<Item = &'a str> {
    let is_list = std::env::var(variable).is_ok_and(|text| values == [text]);
    let items =
        values.iter().flat_map(move |text| text.split(move |c| is_list && ",\n".contains(c)));
    items.map(str::trim).filter(|item| !item.is_empty())
}

fn label(text: &str) -> Result<(String, String)> {
    let (key, value) = pair("--alert-label", text)?;
    ensure!(!OWN_LABELS.contains(&&*key), "--alert-label cannot set {key}, which the agent sets");
    Ok((key, value))
}

fn pair(flag: &str, text: &str) -> Result<(String, String)> {
    let (key, value) =
        text.split_once('=').with_context(|| format!("{flag} {text:?} is not KEY=VALUE"))?;
    let (key, value) = (key.trim(), value.trim());
    let is_name = key.starts_with(|c: char| !c.is_ascii_digit())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_name, "{flag} has the key {key:?}; use letters, digits and _, and no digit first");
    // As Prometheus prints a label.
    let unquoted = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
    Ok((key.to_owned(), unquoted.unwrap_or(value).to_owned()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_labels_value_stays_text(key in "[A-Z_][a-z0-9_]{0,8}", value in "[a-z][ -~é\n]{0,12}[a-z]") {
            for text in [format!("{key}={value}"), format!("{key} = \"{value}\"")] {
                prop_assert_eq!(label(&text).unwrap(), (key.clone(), value.clone()));
            }
        }
    }

    #[test]
    fn a_label_that_alertmanager_would_refuse_or_mistake_is_an_error() {
        for text in ["prod", "=prod", "1st=a", "my-team=a", "severity=page"] {
            assert!(label(text).is_err(), "{text}");
        }
    }
}
