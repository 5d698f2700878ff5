//! `sidecar-resources`, and Kubernetes' quantities as whole numbers.

use serde::Deserialize;
use serde_json::Value;

use super::list;

const EXAMPLE: &str = "{requests: {cpu: 100m, memory: 32Mi}, limits: {memory: 256Mi}}";
/// With less, the sidecar refuses to start.
const LEAST_MEMORY: u64 = 4 << 20;

/// The resources that decide a pod's QoS class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// In thousandths of a core.
    Cpu,
    /// In bytes.
    Memory,
}

/// A container's request and limit of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amounts {
    pub request: Option<u64>,
    pub limit: Option<u64>,
}

/// What a pod asks for its sidecar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    pub cpu: Amounts,
    pub memory: Amounts,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// `None` for what is not a quantity.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "it is whole and not negative")]
    pub fn amount(self, written: &Value) -> Option<u64> {
        let units = quantity(written)? * if self == Self::Cpu { 1000.0 } else { 1.0 };
        Some(units.round() as u64)
    }

    pub fn format(self, amount: u64) -> String {
        match self {
            Self::Cpu => format!("{amount}m"),
            Self::Memory if amount.is_multiple_of(1 << 20) => format!("{}Mi", amount >> 20),
            Self::Memory => amount.to_string(),
        }
    }
}

/// Reads `2`, `0.5`, `100m`, `128Mi` or `1e6`, as a number or a text.
pub fn quantity(written: &Value) -> Option<f64> {
    let text = written.as_str().map_or_else(|| written.to_string(), |text| text.trim().to_owned());
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |all: [&str; 6], suffix: &str| all.into_iter().zip(1..).find(|(it, _)| *it == suffix).map(|it| it.1);
    let scale = match &text[number.len()..] {
        "" => 1.0,
        "m" => 0.001,
        suffix if suffix.ends_with('i') => 1024_f64.powi(power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"], suffix)?),
        suffix => 1000_f64.powi(power(["k", "M", "G", "T", "P", "E"], suffix)?),
    };
    number.parse::<f64>().ok().map(|number| number * scale).filter(|value| value.is_finite() && *value >= 0.0)
}

impl Resources {
    pub fn of(&self, resource: Resource) -> Amounts {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
        }
    }

    /// Takes what a container's `resources` takes, in YAML or JSON.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Written {
            requests: Side,
            limits: Side,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        struct Side {
            cpu: Value,
            memory: Value,
        }
        list::bounded(text)?;
        let Written { requests, limits } = serde_saphyr::from_str(text)
            .map_err(|_| format!("takes only the requests and limits of cpu and memory, as in {EXAMPLE}"))?;
        let cpu = amounts(Resource::Cpu, &requests.cpu, &limits.cpu)?;
        let memory = amounts(Resource::Memory, &requests.memory, &limits.memory)?;
        if memory.request.or(memory.limit).is_some_and(|bytes| bytes < LEAST_MEMORY) {
            return Err("the sidecar needs more memory than that; write 4Mi or more".to_owned());
        }
        Ok(Self { cpu, memory })
    }
}

fn amounts(resource: Resource, request: &Value, limit: &Value) -> Result<Amounts, String> {
    let name = resource.name();
    let read = |written: &Value| match resource.amount(written) {
        None if written.is_null() => Ok(None),
        None | Some(0) => Err(format!("{written} is not an amount of {name}; write as in {EXAMPLE}")),
        amount => Ok(amount),
    };
    match (read(request)?, read(limit)?) {
        (Some(least), Some(most)) if least > most => {
            Err(format!("the {name} request {request} is above its limit {limit}"))
        }
        (request, limit) => Ok(Amounts { request, limit }),
    }
}
