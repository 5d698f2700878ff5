//! Finds the mistakes in an expression that can be found without running it, and notes what it reads.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};

use super::{MAX_DEPTH, Uses, children};
use crate::hooks::text::Text;
use crate::hooks::{nearest, suggest};
use crate::settings::Selector;

const NAMES: [&str; 3] = ["status", "body", "json"];
const TYPES: [&str; 9] = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "uint"];
const FUNCTIONS: [&str; 14] = [
    "metric",
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "bool",
    "bytes",
    "double",
    "dyn",
    "int",
    "string",
    "type",
    "uint",
];
/// The parser has expanded these wherever their arguments fit.
const MACROS: [&str; 6] = ["has", "all", "exists", "exists_one", "filter", "map"];
const ARITHMETIC: [&str; 5] =
    [operators::ADD, operators::SUBSTRACT, operators::MULTIPLY, operators::DIVIDE, operators::MODULO];

/// As much of a type as can be known beforehand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::hooks) enum Kind {
    Bool,
    Int,
    Double,
    String,
    /// Part of `json`, where every number is a double.
    Json,
    Any,
}

pub(super) fn check(tree: &mut IdedExpr, wanted: Kind) -> Result<Uses, String> {
    let mut checker = Checker { uses: Uses::default(), bound: Vec::new(), depth: 0 };
    let kind = checker.visit(tree)?;
    let Uses { status, body, json, metrics, .. } = &checker.uses;
    match (wanted, kind) {
        _ if !(*status || *body || *json) && metrics.is_empty() => {
            Err("nothing is read from the answer; use status, body, json or metric()".to_owned())
        }
        (Kind::Bool, Kind::Int | Kind::Double | Kind::String) => {
            Err("the result is not true or false; compare it with something, as in <= 0".to_owned())
        }
        (Kind::Double, Kind::Bool | Kind::String) => {
            Err("the result is not a number; give the counter alone, as in metric('dropped_total', 0)".to_owned())
        }
        _ => Ok(checker.uses),
    }
}

struct Checker {
    uses: Uses,
    /// The names that the enclosing `all`s and the like have bound.
    bound: Vec<String>,
    depth: u16,
}

impl Checker {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<Kind, String> {
        if self.depth == MAX_DEPTH {
            return Err(format!("more than {MAX_DEPTH} operations build on one another; split it into two conditions"));
        }
        self.depth += 1;
        let kind = self.kind_of(node);
        self.depth -= 1;
        kind
    }

    fn kind_of(&mut self, node: &mut IdedExpr) -> Result<Kind, String> {
        match &mut node.expr {
            Expr::Ident(name) => self.name(name),
            Expr::Literal(LiteralValue::String(text)) => {
                self.uses.strings.push(Text::new(text));
                Ok(Kind::String)
            }
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Kind::Bool),
            Expr::Literal(LiteralValue::Int(_)) => Ok(Kind::Int),
            Expr::Literal(LiteralValue::Double(_)) => Ok(Kind::Double),
            Expr::Select(select) => match self.visit(&mut select.operand)? {
                Kind::Bool | Kind::Int | Kind::Double | Kind::String => {
                    Err(format!("only json has fields; write json.{}", select.field))
                }
                _ if select.test => Ok(Kind::Bool),
                kind => Ok(kind),
            },
            Expr::Comprehension(each) => {
                self.visit(&mut each.iter_range)?;
                self.bound.extend([each.iter_var.clone(), each.accu_var.clone()]);
                self.visit(&mut each.loop_step)?;
                self.bound.truncate(self.bound.len() - 2);
                Ok(Kind::Any)
            }
            Expr::Call(call) => self.call(call),
            Expr::Struct(_) | Expr::Unspecified => {
                Err("a series goes inside quotes, as in metric('queue{kind=\"writes\"}')".to_owned())
            }
            other => {
                children(other).into_iter().try_for_each(|child| self.visit(child).map(drop))?;
                Ok(Kind::Any)
            }
        }
    }

    fn name(&mut self, name: &str) -> Result<Kind, String> {
        let (used, kind) = match name {
            _ if self.bound.iter().any(|bound| bound == name) || TYPES.contains(&name) => return Ok(Kind::Any),
            "status" => (&mut self.uses.status, Kind::Int),
            "body" => (&mut self.uses.body, Kind::String),
            "json" => (&mut self.uses.json, Kind::Json),
            _ => {
                let known = NAMES.into_iter().chain(self.bound.iter().map(String::as_str));
                return Err(match nearest(name, known) {
                    Some(known) => format!("{name} is not known; did you mean {known}?"),
                    None => format!("{name} is not known; write metric('{name}'), json.{name}, or '{name}' for text"),
                });
            }
        };
        *used = true;
        Ok(kind)
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<Kind, String> {
        let name = call.func_name.as_str();
        if name == "metric" {
            self.metric(call)?;
        }
        let operands = call.target.as_deref_mut().into_iter().chain(&mut call.args);
        let kinds = operands.map(|operand| self.visit(operand)).collect::<Result<Vec<_>, _>>()?;
        let has = |kind| kinds.contains(&kind);
        let is_operator = !name.starts_with(|c: char| c.is_ascii_alphabetic());
        match name {
            "metric" | "double" => Ok(Kind::Double),
            "size" | "int" => Ok(Kind::Int),
            "string" => Ok(Kind::String),
            "contains" | "startsWith" | "endsWith" | "matches" => Ok(Kind::Bool),
            operators::INDEX if kinds.first() == Some(&Kind::Json) => Ok(Kind::Json),
            _ if ARITHMETIC.contains(&name) && has(Kind::Int) && (has(Kind::Double) || has(Kind::Json)) => {
                Err("a whole number meets a double, as every metric and JSON number is; write 1.0 for 1".to_owned())
            }
            _ if ARITHMETIC.contains(&name) && has(Kind::Double) => Ok(Kind::Double),
            // CEL would call these unequal for ever, or unlike for ever.
            operators::EQUALS | operators::NOT_EQUALS if has(Kind::String) && (has(Kind::Int) || has(Kind::Double)) => {
                Err("text is compared with a number; remove the quotes, or use json in place of body".to_owned())
            }
            _ if MACROS.contains(&name) => {
                Err(format!("{name} has the wrong arguments; write has(json.a), or json.list.all(x, x > 0)"))
            }
            _ if is_operator || FUNCTIONS.contains(&name) => Ok(Kind::Any),
            _ => Err(format!("{name}() is not a function; {}", suggest(name, &[&FUNCTIONS[..], &MACROS].concat()))),
        }
    }

    /// A page is read once, as a stream, so its series must be known beforehand.
    fn metric(&mut self, call: &CallExpr) -> Result<(), String> {
        match (&call.target, call.args.first().map(|series| &series.expr), call.args.len()) {
            (None, Some(Expr::Literal(LiteralValue::String(series))), 1 | 2) => {
                if self.uses.metrics.iter().all(|(known, _)| **known != **series) {
                    self.uses.metrics.push(((**series).to_owned(), Selector::parse(series)?));
                }
                Ok(())
            }
            _ => Err("metric takes a series in quotes, and perhaps its value if absent: metric('queue', 0)".to_owned()),
        }
    }
}
