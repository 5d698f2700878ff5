//! Label selectors: matched against a pod, and written out for the API server and the HPA.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// Empty: the key alone counts.
    values: Vec<String>,
    negated: bool,
}

impl From<LabelSelector> for Selector {
    fn from(selector: LabelSelector) -> Self {
        let labels = selector.match_labels.into_iter().flatten();
        let labels = labels.map(|(key, value)| Requirement { key, values: vec![value], negated: false });
        let expressions = selector.match_expressions.into_iter().flatten().map(|expression| Requirement {
            key: expression.key,
            values: expression.values.unwrap_or_default(),
            negated: matches!(expression.operator.as_str(), "NotIn" | "DoesNotExist"),
        });
        Self(labels.chain(expressions).collect())
    }
}

impl Selector {
    pub fn keys(&self) -> Vec<String> {
        self.0.iter().map(|requirement| requirement.key.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Requirement { key, values, negated }| {
            labels.get(key).is_some_and(|value| values.is_empty() || values.iter().any(|one| one == value)) != *negated
        })
    }

    /// The selector's text, with one more requirement.
    pub fn and(&self, more: &str) -> String {
        let text = |Requirement { key, values, negated }: &Requirement| match (values.as_slice(), negated) {
            ([], false) => key.clone(),
            ([], true) => format!("!{key}"),
            ([value], false) => format!("{key}={value}"),
            (_, false) => format!("{key} in ({})", values.join(",")),
            (_, true) => format!("{key} notin ({})", values.join(",")),
        };
        self.0.iter().map(text).chain([more.to_owned()]).collect::<Vec<_>>().join(",")
    }
}

/// A pod's labels in one allocation, since there is one of these for every pod. Labels hold neither `=` nor `,`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        Self(labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",").into())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selector() -> Selector {
        let expressions = json!([
            {"key": "zone", "operator": "In", "values": ["a", "b"]},
            {"key": "tier", "operator": "NotIn", "values": ["read"]},
            {"key": "old", "operator": "DoesNotExist"},
        ]);
        let selector = json!({"matchLabels": {"app": "x"}, "matchExpressions": expressions});
        serde_json::from_value::<LabelSelector>(selector).unwrap().into()
    }

    #[test]
    fn is_written_as_the_api_server_reads_it() {
        assert_eq!(selector().and("k=v"), "app=x,zone in (a,b),tier notin (read),!old,k=v");
    }

    #[test]
    fn matches_only_when_every_requirement_does() {
        let matches = |labels| selector().matches(&Labels::new(&serde_json::from_value(labels).unwrap()));
        assert!(matches(json!({"app": "x", "zone": "b", "older": "1"})));
        assert!(!matches(json!({"app": "x", "zone": "c"})));
        assert!(!matches(json!({"app": "x", "zone": "a", "tier": "read"})));
        assert!(!matches(json!({"app": "x", "zone": "a", "old": ""})));
    }
}
