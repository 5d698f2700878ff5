//! Labels, and the selectors that choose by them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector};
use serde::de::Error;
use serde_json::Value;

/// `None` if the selector is absent.
pub fn read(selector: &Value) -> Result<Option<Selector>, serde_json::Error> {
    let selector = super::part::<Option<LabelSelector>>(selector)?;
    selector.map(Selector::try_from).transpose().map_err(serde_json::Error::custom)
}

pub fn keys(selector: &Selector) -> Vec<String> {
    let key = |expression| match expression {
        Expression::In(key, _)
        | Expression::NotIn(key, _)
        | Expression::Equal(key, _)
        | Expression::NotEqual(key, _)
        | Expression::Exists(key)
        | Expression::DoesNotExist(key) => key,
    };
    selector.clone().into_iter().map(key).collect()
}

/// The selector's text, with one more requirement.
pub fn and(selector: &Selector, more: Expression) -> String {
    selector.clone().extend(more).to_string()
}

/// A pod's or a node's labels in one allocation, since there is one of these for every pod. Labels hold neither `=` nor `,`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(pub Arc<str>);

impl Labels {
    pub fn new(labels: &BTreeMap<String, String>) -> Self {
        let parts: Vec<&str> = labels.iter().flat_map(|(key, value)| [key, "=", value, ","]).collect();
        Self(parts.concat().into())
    }

    pub fn to_map(&self) -> BTreeMap<String, String> {
        let pairs = self.0.split(',').filter_map(|label| label.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;
    use serde_json::json;

    use super::*;

    fn selector() -> Selector {
        let expressions = json!([
            {"key": "zone", "operator": "In", "values": ["a", "b"]},
            {"key": "tier", "operator": "NotIn", "values": ["read"]},
            {"key": "old", "operator": "DoesNotExist"},
        ]);
        let selector = json!({"matchLabels": {"app": "x"}, "matchExpressions": expressions});
        read(&selector).unwrap().unwrap()
    }

    #[test]
    fn is_written_as_the_api_server_reads_it() {
        assert_eq!(
            and(&selector(), Expression::Equal("k".into(), "v".into())),
            "app=x,zone in (a,b),tier notin (read),!old,k=v"
        );
    }

    #[test]
    fn matches_only_when_every_requirement_does() {
        let matches = |labels| selector().matches(&Labels::new(&serde_json::from_value(labels).unwrap()).to_map());
        assert!(matches(json!({"app": "x", "zone": "b", "older": "1"})));
        assert!(!matches(json!({"app": "x", "zone": "c"})));
        assert!(!matches(json!({"app": "x", "zone": "a", "tier": "read"})));
        assert!(!matches(json!({"app": "x", "zone": "a", "old": ""})));
    }
}
