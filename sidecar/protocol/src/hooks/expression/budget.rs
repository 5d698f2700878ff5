//! Bounds the work of one expression, with functions that are woven into it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use cel::common::ast::{CallExpr, Expr, operators};
use cel::{Context, ExecutionError, IdedExpr, ResolveResult, Value};
use regex::Regex;

use super::children;

/// What one expression may spend: a unit for each byte that it builds, and [`TURN`] for each turn of a loop.
const BUDGET: usize = 4 << 20;
const TURN: usize = BUDGET / 10_000;
/// What a value costs beyond its text.
const VALUE: usize = 16;
/// One turn may itself search a long list, which nothing counts.
const TIME_LIMIT: Duration = Duration::from_millis(800);
pub(super) const EXCEEDED: &str = "it costs too much: the most is 10000 turns of its loops, 4 MiB built, or 800 ms";

// No expression can spell these names.
const COUNT_TURN: &str = "@turn";
const COUNT_SIZE: &str = "@size";
/// The library's own `matches` compiles its pattern again at each call.
const MATCHES: &str = "@matches";

#[derive(Clone, Default)]
pub(super) struct Budget(Arc<Mutex<Spent>>);

#[derive(Default)]
struct Spent {
    units: usize,
    began: Option<Instant>,
    patterns: HashMap<Arc<String>, Regex>,
}

impl Budget {
    pub fn add_functions(&self, context: &mut Context) -> Result<(), String> {
        let (turns, sizes, patterns) = (self.clone(), self.clone(), self.clone());
        let added = [
            context.add_function(COUNT_TURN, move |value: Value| turns.spend(TURN).map(|()| value)),
            context.add_function(COUNT_SIZE, move |value: Value| sizes.spend(size(&value)).map(|()| value)),
            context.add_function(MATCHES, move |text: Arc<String>, regex: Arc<String>| patterns.matches(&text, regex)),
        ];
        added.into_iter().collect::<Result<(), _>>().map_err(|error| error.to_string())
    }

    pub fn restart(&self) {
        let mut spent = self.spent();
        (spent.units, spent.began) = (0, Some(Instant::now()));
    }

    pub fn is_exceeded(&self) -> bool {
        self.spent().units > BUDGET
    }

    fn spend(&self, cost: usize) -> Result<(), ExecutionError> {
        let mut spent = self.spent();
        let is_late = spent.began.is_some_and(|began| began.elapsed() > TIME_LIMIT);
        spent.units = if is_late { usize::MAX } else { spent.units.saturating_add(cost) };
        if spent.units > BUDGET { Err(ExecutionError::function_error("budget", "spent")) } else { Ok(()) }
    }

    fn matches(&self, text: &str, pattern: Arc<String>) -> ResolveResult {
        let known = self.spent().patterns.get(&pattern).map(|regex| regex.is_match(text));
        if let Some(is_match) = known {
            return Ok(is_match.into());
        }
        // Patterns that come from the answer could otherwise fill the memory.
        self.spend(BUDGET / 32)?;
        let regex = Regex::new(&pattern).map_err(|_| ExecutionError::function_error("matches", "bad pattern"))?;
        Ok(self.spent().patterns.entry(pattern).or_insert(regex).is_match(text).into())
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.0.lock().expect("nothing panics while it holds this")
    }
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

/// Makes each loop count its turns, and each thing that is built count its size.
pub(super) fn weave(node: &mut IdedExpr) {
    if let Expr::Comprehension(each) = &mut node.expr
        && matches!(each.accu_init.expr, Expr::List(_))
    {
        weave(&mut each.iter_range);
        return weave_append(&mut each.loop_step);
    }
    children(&mut node.expr).into_iter().for_each(weave);
    let is_accumulator = |operand: &IdedExpr| matches!(&operand.expr, Expr::Ident(name) if name.starts_with('@'));
    match &mut node.expr {
        Expr::Comprehension(each) => wrap(&mut each.loop_cond, COUNT_TURN),
        Expr::Call(call) if call.func_name == "matches" => {
            call.args.splice(0..0, call.target.take().map(|target| *target));
            MATCHES.clone_into(&mut call.func_name);
        }
        Expr::Call(call) if call.func_name == operators::ADD && !call.args.iter().any(is_accumulator) => {
            wrap(node, COUNT_SIZE);
        }
        Expr::List(_) | Expr::Map(_) => wrap(node, COUNT_SIZE),
        _ => {}
    }
}

/// The step of `map` is `@result + [item]`, and that of `filter` is the same behind a condition. The library appends in
/// place only while the step keeps that shape, and otherwise copies the whole list at each turn.
fn weave_append(step: &mut IdedExpr) {
    let Expr::Call(call) = &mut step.expr else { return };
    let (condition, append) = match &mut call.args[..] {
        [condition, append, _] => (Some(condition), children(&mut append.expr).pop()),
        args => (None, args.last_mut()),
    };
    let Some(item) = append.and_then(|list| children(&mut list.expr).pop()) else { return };
    weave(item);
    wrap(item, COUNT_SIZE);
    match condition {
        Some(condition) => {
            weave(condition);
            wrap(condition, COUNT_TURN);
        }
        None => wrap(item, COUNT_TURN),
    }
}

fn wrap(node: &mut IdedExpr, function: &str) {
    let args = vec![std::mem::take(node)];
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}
