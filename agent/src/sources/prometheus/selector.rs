//! Writes series selectors, in which a name from the cluster stays a name.

use std::fmt;

/// Label matchers. They are shown as a selector, in braces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Matchers(Vec<String>);

impl Matchers {
    /// Takes PromQL as it is, with or without braces: `cluster="prod"`.
    pub fn written(text: &str) -> Self {
        let text = text.trim();
        let inner = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
        let inner = inner.trim().trim_end_matches(',');
        Self(Vec::from_iter((!inner.is_empty()).then(|| inner.to_owned())))
    }

    fn with(&self, label: &str, operator: &str, value: &str) -> Self {
        // Every string of JSON is one of PromQL.
        let matcher = format!("{label}{operator}{}", serde_json::Value::from(value));
        Self([&self.0[..], &[matcher]].concat())
    }

    pub fn named(&self, metric: &str) -> Self {
        self.equal("__name__", metric)
    }

    pub fn equal(&self, label: &str, value: &str) -> Self {
        self.with(label, "=", value)
    }

    pub fn unequal(&self, label: &str, value: &str) -> Self {
        self.with(label, "!=", value)
    }

    pub fn any_of(&self, label: &str, values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let literal = |value: &str| -> String {
            let escape = |letter| r"\.+*?()|[]{}^$".contains(letter).then_some('\\');
            value.chars().flat_map(|letter| escape(letter).into_iter().chain([letter])).collect()
        };
        let values: Vec<_> = values.into_iter().map(|value| literal(value.as_ref())).collect();
        self.with(label, "=~", &values.join("|"))
    }
}

impl fmt::Display for Matchers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_end_its_matcher_or_become_a_pattern() {
        let matchers =
            Matchers::written(r#" {a="b",} "#).equal("c", "\"}").any_of("d", ["1.2", "|"]);
        assert_eq!(matchers.to_string(), r#"{a="b",c="\"}",d=~"1\\.2|\\|"}"#);
    }
}
