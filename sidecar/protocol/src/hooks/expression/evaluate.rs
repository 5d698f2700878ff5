//! Runs an expression on an answer, within a budget, and shows the values that it saw.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use cel::extractors::Arguments;
use cel::{Context, Env, ExecutionError, IdedExpr, ResolveResult, Value};

use super::{Expression, children};
use crate::hooks::answer::Answer;
use crate::hooks::secrets::Secrets;
use crate::hooks::text::{Text, Variables};
use crate::settings::Sum;

/// What one expression may spend: a unit for each byte that it builds, and [`TURN`] for each turn of a loop.
const BUDGET: usize = 4 << 20;
const TURN: usize = BUDGET / 10_000;
/// What a value costs beyond its text.
const VALUE: usize = 16;
/// Functions that are woven into an expression to count. No expression can spell these names.
const COUNT_TURN: &str = "@turn";
const COUNT_SIZE: &str = "@size";
/// How many values a message shows.
const SHOWN: usize = 6;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));

/// An answer, ready for one expression.
pub(in crate::hooks) struct Scope<'a> {
    expression: &'a Expression,
    secrets: &'a Secrets,
    variables: &'a Variables,
    context: Context<'static, 'static>,
    spent: Arc<AtomicUsize>,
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
            let text = answer.text()?;
            let json = serde_json::from_str(&text);
            let json = json.map_err(|_| format!("the answer is not JSON: {:?}", secrets.quote(&text)))?;
            context.add_variable_from_value("json", from_json(json));
        }
        let mut sums = BTreeMap::new();
        for (written, selector) in &uses.metrics {
            sums.insert(written.clone(), answer.sum(selector)?);
        }
        let spent = Arc::new(AtomicUsize::new(0));
        let (on_turns, on_sizes) = (Arc::clone(&spent), Arc::clone(&spent));
        let added = [
            context.add_function("metric", move |Arguments(arguments): Arguments| metric(&sums, &arguments)),
            context.add_function(COUNT_TURN, move |value: Value| spend(&on_turns, TURN, value)),
            context.add_function(COUNT_SIZE, move |value: Value| spend(&on_sizes, size(&value), value)),
        ];
        added.into_iter().collect::<Result<(), _>>().map_err(|error| error.to_string())?;
        Ok(Self { expression, secrets, variables, context, spent })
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

    /// A list or a map may hold anything, so only its size is shown.
    pub fn show(&self, value: &Value) -> String {
        match value {
            Value::String(text) => format!("\"{}\"", self.secrets.quote(text)),
            Value::Float(number) => number.to_string(),
            Value::Int(number) => number.to_string(),
            Value::UInt(number) => number.to_string(),
            Value::Bool(truth) => truth.to_string(),
            Value::Null => "null".to_owned(),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Map(map) => format!("a map of {}", map.map.len()),
            other => format!("a value of type {}", other.type_of()),
        }
    }

    fn run(&self, mut tree: IdedExpr) -> Result<Value, String> {
        prepare(&mut tree, self.variables)?;
        self.spent.store(0, Ordering::Relaxed);
        match self.context.resolve(&tree) {
            // `||` and `exists` can swallow the error that the budget raised.
            _ if self.spent.load(Ordering::Relaxed) > BUDGET => {
                Err("it costs too much: the most is 10000 turns of its loops, or 4 MiB built".to_owned())
            }
            Ok(value) => Ok(value),
            Err(ExecutionError::FunctionError { function, message }) if function == "metric" => Err(message),
            Err(ExecutionError::NoSuchKey(key)) => Err(format!("there is no field {}", self.secrets.quote(&key))),
            Err(ExecutionError::IndexOutOfBounds(index)) => Err(format!("the list has no item {}", self.show(&index))),
            Err(ExecutionError::UnsupportedBinaryOperator(_, left, right)) => {
                Err(format!("{} and {} are of different types", self.show(&left), self.show(&right)))
            }
            Err(other) => Err(self.secrets.quote(&other.to_string())),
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

fn spend(spent: &AtomicUsize, cost: usize, value: Value) -> ResolveResult {
    if spent.fetch_add(cost, Ordering::Relaxed) + cost > BUDGET {
        return Err(ExecutionError::function_error("budget", "spent"));
    }
    Ok(value)
}

fn size(value: &Value) -> usize {
    VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.iter().map(size).sum(),
            Value::Map(map) => map.map.iter().map(|(key, value)| size(&key.into()) + size(value)).sum(),
            _ => 0,
        }
}

/// Fills in the variables, which can only change a string's content, and weaves in the counting.
fn prepare(node: &mut IdedExpr, variables: &Variables) -> Result<(), String> {
    // A series is looked up as it was written.
    let series = usize::from(matches!(&node.expr, Expr::Call(call) if call.func_name == "metric"));
    children(&mut node.expr).into_iter().skip(series).try_for_each(|child| prepare(child, variables))?;
    let is_accumulator = |operand: &IdedExpr| matches!(&operand.expr, Expr::Ident(name) if name.starts_with('@'));
    match &mut node.expr {
        Expr::Literal(LiteralValue::String(text)) => *text = Text::new(text).fill(variables)?.into(),
        Expr::Comprehension(each) => wrap(&mut each.loop_cond, COUNT_TURN),
        Expr::Call(call) if call.func_name == operators::ADD && !call.args.iter().any(is_accumulator) => {
            wrap(node, COUNT_SIZE);
        }
        Expr::List(_) | Expr::Map(_) => wrap(node, COUNT_SIZE),
        _ => {}
    }
    Ok(())
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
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
