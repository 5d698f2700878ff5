//! Runs an expression on an answer, and shows the values that it saw.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use cel::extractors::Arguments;
use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, Value};

use super::budget::{self, Budget};
use super::{Expression, children};
use crate::hooks::answer::Answer;
use crate::hooks::secrets::Secrets;
use crate::hooks::text::{Text, Variables};
use crate::settings::Sum;

/// How many values a message shows.
const SHOWN: usize = 6;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// An answer, ready for one expression.
pub(in crate::hooks) struct Scope<'a> {
    expression: &'a Expression,
    secrets: &'a Secrets,
    variables: &'a Variables,
    context: Context<'static, 'static>,
    budget: Budget,
}

impl<'a> Scope<'a> {
    /// Fails if the answer lacks what the expression reads.
    pub fn new(
        expression: &'a Expression,
        answer: &Answer,
        variables: &'a Variables,
        secrets: &'a Secrets,
    ) -> Result<Self, String> {
        let uses = expression.uses();
        let mut context = Context::with_env(Arc::clone(&ENV));
        context.add_variable_from_value("status", i64::from(answer.status));
        if uses.body {
            context.add_variable_from_value("body", answer.text()?.trim());
        }
        if uses.json {
            let json = serde_json::from_str(&answer.text()?).map_err(|_| "the answer is not JSON")?;
            context.add_variable_from_value("json", from_json(json));
        }
        let mut sums = BTreeMap::new();
        for (written, selector) in &uses.metrics {
            sums.insert(written.clone(), answer.sum(selector)?);
        }
        let budget = Budget::default();
        budget.add_functions(&mut context)?;
        let added = context.add_function("metric", move |Arguments(arguments): Arguments| metric(&sums, &arguments));
        added.map_err(|error| error.to_string())?;
        Ok(Self { expression, secrets, variables, context, budget })
    }

    /// The expression's value, or in words why it has none.
    pub fn value(&self) -> Result<Value, String> {
        self.run(self.expression.tree.clone())
    }

    /// Each metric and part of the answer that the expression names, with its present value.
    pub fn present_values(&self) -> String {
        let mut named = Vec::new();
        collect_named(&mut self.expression.tree.clone(), &mut named);
        let show = |(name, node): (String, IdedExpr)| match self.run(node) {
            Ok(value) => format!("{name} is {}", self.show(&value)),
            Err(_) => format!("{name} is missing"),
        };
        named.into_iter().take(SHOWN).map(show).collect::<Vec<_>>().join(", ")
    }

    /// Whoever may view the namespace reads this. So a text is shown only if the expression itself spells it, a number
    /// only if it cannot be a variable's value, and of a list or a map only its size.
    pub fn show(&self, value: &Value) -> String {
        let number = |text: String| if self.secrets.may_hold(&text) { "a variable's value".to_owned() } else { text };
        match value {
            Value::String(text) if self.spells(text) => format!("{text:?}"),
            Value::String(text) => format!("a text of length {}", text.chars().count()),
            Value::Float(value) => number(value.to_string()),
            Value::Int(value) => number(value.to_string()),
            Value::UInt(value) => number(value.to_string()),
            Value::Bool(truth) => truth.to_string(),
            Value::Null => "null".to_owned(),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Map(map) => format!("a map of {}", map.map.len()),
            other => format!("a value of type {}", other.type_of()),
        }
    }

    fn spells(&self, text: &str) -> bool {
        text.is_empty() || self.expression.uses().strings.iter().any(|written| written.as_str() == text)
    }

    fn run(&self, mut tree: IdedExpr) -> Result<Value, String> {
        fill(&mut tree, self.variables)?;
        budget::weave(&mut tree);
        self.budget.restart();
        match self.context.resolve(&tree) {
            // `||` and `exists` can swallow the error that the budget raised.
            _ if self.budget.is_exceeded() => Err(budget::EXCEEDED.to_owned()),
            Ok(value) => Ok(value),
            Err(ExecutionError::FunctionError { function, message }) if function == "metric" => Err(message),
            Err(ExecutionError::FunctionError { function, .. }) => Err(format!("{function} cannot take its argument")),
            Err(ExecutionError::NoSuchKey(key)) if self.expression.source.contains(&**key) => {
                Err(format!("there is no field {key}"))
            }
            Err(ExecutionError::NoSuchKey(_)) => Err("a field that it looks up is missing".to_owned()),
            Err(ExecutionError::IndexOutOfBounds(index)) => Err(format!("the list has no item {}", self.show(&index))),
            Err(ExecutionError::UnsupportedBinaryOperator(_, left, right)) => {
                Err(format!("{} and {} are of different types", self.show(&left), self.show(&right)))
            }
            // The library's own words would quote the values.
            Err(_) => Err("one of its operations cannot take the values that it was given".to_owned()),
        }
    }
}

fn metric(sums: &BTreeMap<String, Sum>, arguments: &[Value]) -> ResolveResult {
    let failed = |message: String| Err(ExecutionError::function_error("metric", message));
    let Some(Value::String(series)) = arguments.first() else { return failed("it needs a series".to_owned()) };
    match (sums.get(series.as_str()).copied().unwrap_or_default().value(), arguments.get(1)) {
        (Ok(Some(sum)), _) => Ok(Value::Float(sum)),
        (Ok(None), None) => failed(format!("no series matches {series}")),
        (Ok(None), Some(if_absent)) => match Scope::number(if_absent) {
            Some(number) => Ok(Value::Float(number)),
            None => failed(format!("the value for an absent {series} is not a number")),
        },
        (Err(why), _) => failed(format!("{series} is unknown: {why}")),
    }
}

impl Scope<'_> {
    #[expect(clippy::cast_precision_loss, reason = "counters are doubles in Prometheus too")]
    pub fn number(value: &Value) -> Option<f64> {
        match *value {
            Value::Float(number) => Some(number).filter(|number| number.is_finite()),
            Value::Int(number) => Some(number as f64),
            Value::UInt(number) => Some(number as f64),
            _ => None,
        }
    }
}

/// Fills in the variables, which can only change a string's content.
fn fill(node: &mut IdedExpr, variables: &Variables) -> Result<(), String> {
    if let Expr::Literal(LiteralValue::String(text)) = &mut node.expr {
        *text = Text::new(text).fill(variables)?.into();
    }
    // A series is looked up as it was written.
    let series = usize::from(matches!(&node.expr, Expr::Call(call) if call.func_name == "metric"));
    children(&mut node.expr).into_iter().skip(series).try_for_each(|child| fill(child, variables))
}

fn collect_named(node: &mut IdedExpr, named: &mut Vec<(String, IdedExpr)>) {
    match name_of(&node.expr) {
        Some(name) if named.iter().any(|(known, _)| *known == name) => {}
        Some(name) => named.push((name, node.clone())),
        None => children(&mut node.expr).into_iter().for_each(|child| collect_named(child, named)),
    }
}

/// How a metric, or a fixed part of the answer, is written.
fn name_of(expr: &Expr) -> Option<String> {
    match expr {
        Expr::Ident(name) if ["status", "body", "json"].contains(&name.as_str()) => Some(name.clone()),
        Expr::Select(select) if !select.test => Some(format!("{}.{}", name_of(&select.operand.expr)?, select.field)),
        Expr::Call(CallExpr { func_name, args, .. }) => {
            match (func_name.as_str(), &args.first()?.expr, args.get(1).map(|index| &index.expr)) {
                ("metric", Expr::Literal(LiteralValue::String(series)), _) => Some((**series).to_owned()),
                (operators::INDEX, operand, Some(Expr::Literal(LiteralValue::Int(index)))) => {
                    Some(format!("{}[{}]", name_of(operand)?, **index))
                }
                (operators::INDEX, operand, Some(Expr::Literal(LiteralValue::String(key)))) => {
                    Some(format!("{}['{}']", name_of(operand)?, &**key))
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// As CEL's definition has it, every JSON number is a double.
fn from_json(json: serde_json::Value) -> Value {
    match json {
        serde_json::Value::Null => Value::Null,
        serde_json::Value::Bool(truth) => Value::Bool(truth),
        serde_json::Value::Number(number) => number.as_f64().map_or(Value::Null, Value::Float),
        serde_json::Value::String(text) => text.into(),
        serde_json::Value::Array(items) => items.into_iter().map(from_json).collect::<Vec<_>>().into(),
        serde_json::Value::Object(fields) => {
            fields.into_iter().map(|(key, value)| (key, from_json(value))).collect::<HashMap<_, _>>().into()
        }
    }
}
