//! The label and field selectors of a list or a watch.

use super::Object;

#[derive(Debug, Default)]
pub struct Selector {
    requirements: Vec<Requirement>,
    name: Option<String>,
}

#[derive(Debug)]
struct Requirement {
    key: String,
    /// Empty: the key alone counts.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    pub fn parse(labels: &str, fields: &str) -> Self {
        let mut is_in_set = false;
        let requirements = labels.split(|c| {
            is_in_set = c == '(' || is_in_set && c != ')';
            c == ',' && !is_in_set
        });
        // The model keeps no Events, so none has that reason.
        let name = (!fields.is_empty() && !fields.starts_with("reason=")).then(|| {
            fields.strip_prefix("metadata.name=").expect("the model knows no other field selector").to_owned()
        });
        Self { requirements: requirements.filter(|text| !text.is_empty()).map(Requirement::parse).collect(), name }
    }

    /// Whether it is for the objects that lack a label.
    pub fn is_negative(&self) -> bool {
        self.requirements.iter().any(|requirement| requirement.negated)
    }

    pub fn matches(&self, object: &Object) -> bool {
        let holds = |Requirement { key, values, negated }: &Requirement| {
            let is_listed = |value| values.is_empty() || values.iter().any(|listed| listed == value);
            object.label(key).is_some_and(is_listed) != *negated
        };
        self.name.as_ref().is_none_or(|name| *name == object.name) && self.requirements.iter().all(holds)
    }
}

impl Requirement {
    fn parse(text: &str) -> Self {
        for (operator, negated) in [(" notin ", true), (" in ", false), ("!=", true), ("==", false), ("=", false)] {
            if let Some((key, values)) = text.split_once(operator) {
                let values = values.trim_matches(['(', ')']).split(',').map(|value| value.trim().to_owned());
                return Self { key: key.trim().to_owned(), values: values.collect(), negated };
            }
        }
        Self { key: text.trim_start_matches('!').to_owned(), values: Vec::new(), negated: text.starts_with('!') }
    }
}
