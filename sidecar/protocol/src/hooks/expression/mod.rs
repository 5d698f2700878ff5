//! CEL expressions over an answer. They are checked when they are read, and run within a budget.

mod budget;
mod check;
mod evaluate;

use std::fmt;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr};
use cel::parser::PrattParser;
pub(super) use check::Kind;
pub(super) use evaluate::Scope;

use super::secrets::one_line;
use super::text::Text;
use crate::settings::Selector;

/// The longest expression, in bytes.
const MAX_LEN: usize = 1024;
/// How deeply an expression may nest. All that handles it recurses, and must fit on a small stack.
const MAX_DEPTH: u16 = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    source: String,
    tree: IdedExpr,
    uses: Uses,
}

/// What an expression reads, so that no more of an answer is kept than it needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Uses {
    pub status: bool,
    pub body: bool,
    pub json: bool,
    /// Each first argument of `metric`, as written and as understood.
    pub metrics: Vec<(String, Selector)>,
    /// The string literals, since they may hold variables.
    strings: Vec<Text>,
}

impl Expression {
    pub(super) fn parse(source: &str, wanted: Kind) -> Result<Self, String> {
        let source = source.trim();
        if source.is_empty() {
            return Err("the expression is empty; write one such as metric('queue_size') <= 0".to_owned());
        }
        if source.len() > MAX_LEN {
            return Err(format!("the expression is {} bytes long; the most is {MAX_LEN}", source.len()));
        }
        let parser = PrattParser::new().max_recursion_depth(MAX_DEPTH);
        let mut tree = parser.parse(source).map_err(|errors| {
            let first = errors.errors.iter().find(|error| error.pos.1 > 0).or(errors.errors.first());
            let (column, why) = first.map_or((1, ""), |error| (error.pos.1.max(1), error.msg.as_str()));
            // What follows is a list of the grammar's tokens.
            let why = why.trim_start_matches("Syntax error: ").split(" expecting ").next().unwrap_or_default();
            let (shown, why) = (one_line(source, 120), one_line(why, 120));
            format!("`{shown}` does not parse at column {column}: {why}{}", syntax_hint(source))
        })?;
        let uses = check::check(&mut tree, wanted).map_err(|why| format!("in `{}`, {why}", one_line(source, 120)))?;
        Ok(Self { source: source.to_owned(), tree, uses })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn uses(&self) -> &Uses {
        &self.uses
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = &str> {
        self.uses.strings.iter().flat_map(Text::variables)
    }
}

/// The expression in a message.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", one_line(&self.source.split_whitespace().collect::<Vec<_>>().join(" "), 160))
    }
}

fn syntax_hint(source: &str) -> &'static str {
    let outside_quotes: String = source.split(['\'', '"']).step_by(2).collect();
    let has_word = |word| outside_quotes.split_whitespace().any(|written| written.eq_ignore_ascii_case(word));
    let count = |c| outside_quotes.matches(c).count();
    if outside_quotes.contains(['\u{a0}', '‘', '’', '“', '”']) {
        "; retype its quotes and spaces, which came from a word processor or a web page"
    } else if outside_quotes.contains("$(") {
        "; a variable goes inside quotes, as in '$(POD_NAME)'"
    } else if has_word("and") || has_word("or") || has_word("not") {
        "; write &&, || and ! for and, or and not"
    } else if outside_quotes.contains('{') {
        "; a series goes inside quotes, as in metric('queue{kind=\"writes\"}')"
    } else if has_word("=") {
        "; write == to compare"
    } else if count('(') != count(')') || count('[') != count(']') {
        "; a bracket has no partner"
    } else {
        ""
    }
}

/// The expressions directly inside one. The library has no walk of its own.
fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&mut each.iter_range, &mut each.accu_init, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            });
            entries.collect()
        }
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) => Vec::new(),
    }
}
